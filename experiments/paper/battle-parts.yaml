# What each part of DMFG-QL adds on Battle, after equally many steps.
#   dmfg study experiments/paper/battle-parts.yaml --out runs/battle-parts
preset: paper
game: battle
agent_steps: 20000000
checkpoint.keep: 1

study:
  algos: [dmfg-ql, mfq, il]
  arms:
    matched mfq: {algo: mfq, learning.matched: true}
    pooled dmfg-ql: {algo: dmfg-ql, mean_field.pooled: true}
    shared dmfg-ql: {algo: dmfg-ql, agents: {red: {policy: red}, blue: {policy: blue}}}
  seeds: 10
  games: 100
