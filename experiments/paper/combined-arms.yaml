# The paper's protocol: 30 seeds, 2,000 games of training, and 100 games in each match.
# The paper leaves MFQ and MFAC out of this game. They are here too.
#   dmfg study experiments/paper/combined-arms.yaml --out runs/combined-arms [--seeds 5]
preset: paper
game: combined-arms
games: 2000
checkpoint.keep: 1

study:
  algos: [dmfg-ql, dmfg-ac, mfq, mfac, il]
  seeds: 30
  games: 100
