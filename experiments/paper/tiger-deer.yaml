# The paper's protocol: 30 seeds, 2,000 games of training, and 100 games in each match.
#   dmfg study experiments/paper/tiger-deer.yaml --out runs/tiger-deer [--seeds 5]
preset: paper
game: tiger-deer
games: 2000
checkpoint.keep: 1

study:
  algos: [dmfg-ql, dmfg-ac, mfq, mfac, il]
  seeds: 30
  games: 100
