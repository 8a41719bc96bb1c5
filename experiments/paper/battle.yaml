# The paper's protocol: 30 seeds, 2,000 games of training, and 100 games in each match.
#   dmfg study experiments/paper/battle.yaml --out runs/battle [--seeds 5]
preset: paper
game: battle
games: 2000
learning.lr_decay_steps: 500000
checkpoint.keep: 1

study:
  algos: [dmfg-ql, dmfg-ac, mfq, mfac, il]
  arms:  # the best of tuning/battle.yaml for each
    dmfg-ql: {learning: {lr: 3e-3, temperature: 0.5}}
    dmfg-ac: {learning: {lr: 3e-3, actor_lr: 3e-3, entropy_bonus: 0.15}}
    mfq: {learning: {lr: 1e-3, temperature: 0.5}}
    mfac: {learning: {lr: 3e-3, actor_lr: 3e-3, entropy_bonus: 0.15}}
    il: {learning: {lr: 3e-3, temperature: 0.5}}
  seeds: 30
  games: 100
