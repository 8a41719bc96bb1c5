# The paper's protocol: 30 seeds, 2,000 games of training, and 100 games in each match.
#   dmfg study experiments/paper/gather.yaml --out runs/gather [--seeds 5]
preset: paper
game: gather
games: 2000
checkpoint.keep: 1

study:
  algos: [dmfg-ql, dmfg-ac, mfq, mfac, il]
  arms:  # the best of tuning/gather.yaml for each
    dmfg-ql: {learning: {lr: 3e-3, temperature: 0.1}}
    dmfg-ac: {learning: {lr: 3e-3, actor_lr: 3e-3, entropy_bonus: 0.05}}
    mfq: {learning: {lr: 1e-3, temperature: 0.3}}
    mfac: {learning: {lr: 1e-3, actor_lr: 1e-3, entropy_bonus: 0.15}}
    il: {learning: {lr: 3e-3, temperature: 0.3}}
  seeds: 30
  games: 100
