# The paper's protocol: 30 seeds, 2,000 games of training, and 100 games in each match.
#   dmfg study experiments/paper/gather.yaml --out runs/gather [--seeds 5]
preset: paper
game: gather
games: 2000
checkpoint.keep: 1

study:
  algos: [dmfg-ql, dmfg-ac, mfq, mfac, il]
  seeds: 30
  games: 100
