# Every dispatcher at its default settings and budget.
#   dmfg study experiments/ridepool/comparison.yaml --out runs/comparison --set game.city=CITY
game:
  name: ride-pool
  city: manhattan
  train_days: [2016-03-23, 2016-03-28, 2016-03-29, 2016-03-30]
  test_days: [2016-04-04]

study:
  algos: [dmfg-ql, il, neuradp, co]
  arms:
    priced: {algo: co, game.price: 0.2}
  seeds: [0]
