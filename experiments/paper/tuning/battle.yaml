# Four candidates for one algorithm, on a seed that no study reports.
#   dmfg study experiments/paper/tuning/battle.yaml --set algo=mfq --out runs/tuning/battle-mfq
preset: paper
game: battle
games: 2000
learning.lr_decay_steps: 500000
checkpoint.keep: 1

# Q-learners use the temperature. Actors use the entropy bonus and actor_lr.
study:
  arms:
    slow cool: {learning: {lr: 1e-3, actor_lr: 1e-3, temperature: 0.15, entropy_bonus: 0.05}}
    slow warm: {learning: {lr: 1e-3, actor_lr: 1e-3, temperature: 0.5, entropy_bonus: 0.15}}
    fast cool: {learning: {lr: 3e-3, actor_lr: 3e-3, temperature: 0.15, entropy_bonus: 0.05}}
    fast warm: {learning: {lr: 3e-3, actor_lr: 3e-3, temperature: 0.5, entropy_bonus: 0.15}}
  seeds: [201]
  games: 100
