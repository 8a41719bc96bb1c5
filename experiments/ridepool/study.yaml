# The paper's plots. Run it with run_study.py, and draw it with plot_study.py.
settings:
  game: ride-pool
  game.train_days: [2016-03-23, 2016-03-28, 2016-03-29, 2016-03-30]
  game.test_days: [2016-04-04]
  games: 5 # days of training for each point
  threads: 1
dispatchers:
  co: {algo: co}
  neuradp: {algo: neuradp}
  dmfg-ql: {algo: dmfg-ql}
# One setting at a time; the others keep their defaults.
vary:
  game.vehicles: [50, 100, 150]
  game.pickup_limit: [300, 440, 580]
  game.capacity: [4, 7, 10]
