"""What remote runners and shards cost on the fixed workload: `python distributed.py`."""

import pickle
import tempfile

from commands import WORKLOAD, print_table, train

from dmfg_rllib import DMFGQLConfig
from dmfg_rllib.config.yaml_input import read_yaml

MINUTES = 0.5
LAYOUTS = ((0, 0), (1, 0), (0, 1), (0, 2), (1, 1))


def bytes_per_step(rounds=100):
    """The serialised size of what a runner sends, and of the weights that it gets."""
    algo = DMFGQLConfig().settings(read_yaml(WORKLOAD), minutes=None).build_algo()
    experience = steps = 0
    for number in range(rounds):
        algo.env_runner.module.assign(algo.module.stacked_weights())
        played = algo.env_runner.sample(number=number, new_games=64)
        algo.learner_group.store(played.fragments)
        algo.learner_group.update()
        experience += len(pickle.dumps(played.packed(), protocol=5))
        steps += played.sums["steps"].sum()
    weights = len(pickle.dumps(algo.module.stacked_weights(), protocol=5))
    algo.stop()
    return experience / steps, rounds * weights / steps, weights


def row(runners, shards):
    with tempfile.TemporaryDirectory() as run:
        layout = ("--set", f"runners={runners}", "--set", f"shards={shards}")
        return runners, shards, train(WORKLOAD, run, "--minutes", MINUTES, *layout)["rate"]


if __name__ == "__main__":
    rates = [row(*layout) for layout in LAYOUTS]
    rows = [[*layout, f"{rate:,.0f}", f"{rate / rates[0][2]:.0%}"] for *layout, rate in rates]
    print_table(["Runners", "Shards", "Agent-steps/s", "Of in-process"], rows)
    experience, weights, size = bytes_per_step()
    print(f"\nPer agent-step: {experience:.0f} bytes of experience, {weights:.0f} of weights.")
    print(f"The weights are {size / 2**20:.1f} MiB, sent once a round.")
