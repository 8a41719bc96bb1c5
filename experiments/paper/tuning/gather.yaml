# Four candidates for one algorithm, on a seed that no study reports.
#   dmfg study experiments/paper/tuning/gather.yaml --set algo=mfq --out runs/tuning/gather-mfq
preset: paper
game: gather
games: 2000
checkpoint.keep: 1

# Q-learners use the temperature. Actors use the entropy bonus and actor_lr.
study:
  arms:
    slow cool: {learning: {lr: 1e-3, actor_lr: 1e-3, temperature: 0.1, entropy_bonus: 0.05}}
    slow warm: {learning: {lr: 1e-3, actor_lr: 1e-3, temperature: 0.3, entropy_bonus: 0.15}}
    fast cool: {learning: {lr: 3e-3, actor_lr: 3e-3, temperature: 0.1, entropy_bonus: 0.05}}
    fast warm: {learning: {lr: 3e-3, actor_lr: 3e-3, temperature: 0.3, entropy_bonus: 0.15}}
  seeds: [201]
  games: 100
