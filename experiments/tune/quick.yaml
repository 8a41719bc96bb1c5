# A small search that shows the parts: dmfg tune experiments/tune/quick.yaml --out runs/search
game:
  name: battle
  map_size: 20
  max_steps: 100
games: 2000 # for `dmfg train best.yaml`; tune.reports sets the length of a trial
games_at_once: 32
iteration_rounds: 32
evaluation:
  games: 10

tune:
  search: optuna
  scheduler: asha
  trials: 6
  reports: 4
  space:
    learning.lr: {log_uniform: [2e-4, 5e-3]}
    learning.temperature: {log_uniform: [0.03, 0.5]}
    learning.n_step: [1, 3]
