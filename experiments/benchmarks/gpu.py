"""The learning core on the CPU and on a GPU, without Ray: `python gpu.py [SECONDS]`.

One thread plays a round and then learns from it, so the two shares add up.
"""

import sys
import time

import numpy as np
import torch
from commands import WORKLOAD, print_table
from threadpoolctl import threadpool_limits

from dmfg_rllib.agents.population import Population
from dmfg_rllib.agents.rollout import Rollout
from dmfg_rllib.agents.stack import Stack
from dmfg_rllib.agents.trainer import Trainer
from dmfg_rllib.config.layers import as_layer
from dmfg_rllib.config.memory import require_machine
from dmfg_rllib.config.run_spec import RunSpec
from dmfg_rllib.config.settings import resolve
from dmfg_rllib.config.yaml_input import read_yaml

CROWD = {"game.map_size": 160, "games_at_once": "auto", "learning.replay_size": "auto"}
CASES = ({}, CROWD, {"learning.hidden": [512, 512]})


def measure(changes, device, seconds):
    run_spec = RunSpec(resolve(read_yaml(WORKLOAD), as_layer(changes | {"device": device})))
    require_machine(run_spec)
    stacks = [Stack(group, device).initialise(0) for group in run_spec.groups]
    trainers = [Trainer(stack, 0, run_spec.rows_per_round) for stack in stacks]
    games = run_spec.practice_game.build(run_spec.games_at_once)
    rollout = Rollout(games, Population(stacks, run_spec.neighbourhood()))
    rng = np.random.default_rng(0)

    def one_round():
        began = time.perf_counter()
        fragments = rollout.play(16, 2**30, rng).fragments
        played = time.perf_counter()
        for at, trainer in enumerate(trainers):
            trainer.store(fragments[at])
            trainer.learn()
        if device == "cuda":
            torch.cuda.synchronize()
        steps = sum(fragment.steps for fragment in fragments.values())
        return np.array([steps, played - began, time.perf_counter() - played])

    one_round(), one_round()  # compiling, and the first update
    total = one_round()
    with threadpool_limits(1):
        while total[1:].sum() < seconds:
            total += one_round()
    steps, playing, learning = total
    shares = (f"{1e6 * part / steps:.1f}" for part in (playing, learning))
    hidden = " x ".join(map(str, run_spec.settings.learning.hidden))
    return [len(games.spec.agents), hidden, device, f"{steps / (playing + learning):,.0f}", *shares]


if __name__ == "__main__":
    torch.set_num_threads(1)
    seconds = float(sys.argv[1]) if sys.argv[1:] else 20
    print_table(
        ["Agents", "Q network", "Device", "Agent-steps/s", "Playing, µs", "Learning, µs"],
        (measure(case, device, seconds) for case in CASES for device in ("cpu", "cuda")),
    )
