# The five algorithms on Battle after equally many steps, and what each part of DMFG-QL adds.
#   dmfg study experiments/paper/battle-parts.yaml --out runs/battle-parts [--seeds 5]
# Runs of battle.yaml that are copied into that folder are trained on, not begun again.
preset: paper
game: battle
agent_steps: 20000000
learning.lr_decay_steps: 500000
checkpoint.keep: 1

study:
  algos: [dmfg-ql, dmfg-ac, mfq, mfac, il]
  arms:  # those of battle.yaml, and three that each change one thing in dmfg-ql
    dmfg-ql: {learning: &tuned {lr: 3e-3, temperature: 0.5}}
    dmfg-ac: {learning: {lr: 3e-3, actor_lr: 3e-3, entropy_bonus: 0.15}}
    mfq: {learning: {lr: 1e-3, temperature: 0.5}}
    mfac: {learning: {lr: 3e-3, actor_lr: 3e-3, entropy_bonus: 0.15}}
    il: {learning: *tuned}
    matched: {algo: mfq, learning: *tuned, learning.matched: true}
    pooled: {algo: dmfg-ql, learning: *tuned, mean_field.pooled: true}
    shared: {algo: dmfg-ql, learning: *tuned, agents: {red: {policy: red}, blue: {policy: blue}}}
  seeds: 30
  games: 100
