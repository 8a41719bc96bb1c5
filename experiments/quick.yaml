# Two algorithms on two seeds, to show the parts. It is far too small to rank them.
#   dmfg study experiments/quick.yaml --out runs/quick
#   dmfg report runs/quick
game: battle
agent_steps: 2000000
iteration_rounds: 4

study:
  algos: [dmfg-ql, il]
  seeds: 2
  games: 20
