# Every dispatcher at its default settings and budget. Run it with run_study.py.
settings:
  game: ride-pool
  game.train_days: [2016-03-23, 2016-03-28, 2016-03-29, 2016-03-30]
  game.test_days: [2016-04-04]
  threads: 1
dispatchers:
  co: {algo: co}
  priced: {algo: co, game.price: 0.2}
  dmfg-ql: {algo: dmfg-ql}
  neuradp: {algo: neuradp}
  il: {algo: il}
