# Two attempts to make the predicted mean field pay, beside two arms of battle.yaml.
#   dmfg study experiments/paper/battle-prediction.yaml --out runs/battle-prediction [--seeds 5]
preset: paper
game: battle
games: 2000
learning: {lr: 3e-3, temperature: 0.5, lr_decay_steps: 500000}
checkpoint.keep: 1

study:
  algos: [dmfg-ql, il]
  arms:
    gain: {algo: dmfg-ql, learning.mean_field_gain: 8}
    hindsight: {algo: dmfg-ql, learning.hindsight: true}
  seeds: 30
  games: 100
