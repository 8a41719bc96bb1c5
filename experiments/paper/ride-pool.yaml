# The paper's ride-pool plots, on a city that `dmfg city import` has made (docs/ride-pooling.md).
#   dmfg study experiments/paper/ride-pool.yaml --out runs/ride-pool --set game.city=CITY [--seeds 5]
preset: paper
game:
  name: ride-pool
  city: manhattan
  train_days: [2016-03-23, 2016-03-28, 2016-03-29, 2016-03-30]
  test_days: [2016-04-04]
checkpoint.keep: 1

study:
  algos: [dmfg-ql, neuradp, co]
  seeds: 30
  combine: singly
  vary:
    game.vehicles: [50, 100, 150]
    game.pickup_limit: [300, 440, 580]
    game.capacity: [4, 7, 10]
