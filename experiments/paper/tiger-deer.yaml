# The paper's protocol: 30 seeds, 2,000 games of training, and 100 games in each match.
#   dmfg study experiments/paper/tiger-deer.yaml --out runs/tiger-deer [--seeds 5]
preset: paper
game: tiger-deer
games: 2000
games_at_once: 100
checkpoint.keep: 1

study:
  algos: [dmfg-ql, dmfg-ac, mfq, mfac, il]
  arms:  # the best of tuning/tiger-deer.yaml for each
    dmfg-ql: {learning: {lr: 3e-3, temperature: 0.03}}
    dmfg-ac: {learning: {lr: 3e-3, actor_lr: 3e-3, entropy_bonus: 0.05}}
    mfq: {learning: {lr: 1e-3, temperature: 0.03}}
    mfac: {learning: {lr: 3e-3, actor_lr: 3e-3, entropy_bonus: 0.05}}
    il: {learning: {lr: 3e-3, temperature: 0.03}}
  seeds: 30
  games: 100
