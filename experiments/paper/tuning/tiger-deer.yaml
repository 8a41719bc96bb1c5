# Four candidates for one algorithm, on a seed that no study reports.
#   dmfg study experiments/paper/tuning/tiger-deer.yaml --set algo=mfq --out runs/tuning/tiger-deer-mfq
preset: paper
game: tiger-deer
games: 500
games_at_once: 100
checkpoint.keep: 1

# Q-learners use the temperature. Actors use the entropy bonus and actor_lr.
study:
  arms:
    slow cool: {learning: {lr: 1e-3, actor_lr: 1e-3, temperature: 0.03, entropy_bonus: 0.015}}
    slow warm: {learning: {lr: 1e-3, actor_lr: 1e-3, temperature: 0.1, entropy_bonus: 0.05}}
    fast cool: {learning: {lr: 3e-3, actor_lr: 3e-3, temperature: 0.03, entropy_bonus: 0.015}}
    fast warm: {learning: {lr: 3e-3, actor_lr: 3e-3, temperature: 0.1, entropy_bonus: 0.05}}
  seeds: [201]
  games: 20
