# The fixed workload behind every speed figure. Each setting is spelt out, so that no change of a
# default can change the work.
game:
  name: battle
  map_size: 28
  team_size: null # 25, from the map size
  max_steps: 200
  start: standard
  minimap: false
  extra_features: false
  step_reward: -0.005
  attack_reward: -0.1
  hit_reward: 5.0
  kill_reward: 10.0
  death_reward: -0.1
algo: dmfg-ql
seed: 0
games: null
minutes: 1
games_at_once: 64
round_steps: 16
iteration_rounds: 8
threads: null # one for each CPU
runners: 0
shards: 0
cluster_wait_seconds: 0
learning:
  gamma: 0.95
  n_step: 1
  reward_scale: 1.0
  standardise_observations: false
  crowd_damping: false
  batch_size: 256
  lr: 0.001
  grad_clip: 10.0
  hidden: [64, 64]
  network: null
  execution_noise: 0.2
  mean_field_hidden: [32, 32]
  mean_field_network: null
  mean_field_lr: 0.002
  matched: false
  temperature: 0.1
  initial_temperature: null
  anneal_steps: 100000
  samples_per_step: 1.0
  replay_size: 16384
  target_every: 10
  double_q: false
  actor_lr: 0.003
  advantage_steps: 4
  entropy_bonus: 0.05
  ratio_clip: 0.2
  normalise_advantages: false
  epochs: 1
  actor_sees_mean_field: false
mean_field:
  radius: 6
  nearest: null
  everyone: false
  graph: null
  function: null
  pooled: false
agents: {}
evaluation:
  every: null
  games: 10
  opponents: []
checkpoint:
  every_seconds: 60
  keep: 2
  replay: true
