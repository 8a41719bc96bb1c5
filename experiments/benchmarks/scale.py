"""The fixed workload from 8 to 2,048 agents: `python scale.py FIGURE.png`.

Games at once and the replay's size take their defaults for the population.
"""

import sys
import tempfile

from commands import WORKLOAD, print_table, train
from matplotlib.figure import Figure

GAMES = ({"map_size": 12, "team_size": 4}, *({"map_size": size} for size in (28, 40, 80, 160)))


def measure(game):
    changes = [f"game={game}", "games_at_once=auto", "learning.replay_size=auto"]
    with tempfile.TemporaryDirectory() as run:
        return train(WORKLOAD, run, *(f"--set={each}" for each in changes))


def plot(runs, out):
    figure = Figure(figsize=(8, 3), layout="constrained")
    agents = [run["agents"] for run in runs]
    rate, memory = figure.subplots(1, 2)
    rate.plot(agents, [run["rate"] / 1000 for run in runs], marker="o")
    rate.set(xscale="log", ylabel="Thousand agent-steps/s")
    rate.set_xticks(agents, agents)
    rate.minorticks_off()
    memory.plot(agents, [run["peak_gib"] for run in runs], marker="o")
    memory.set(ylabel="Peak memory (GiB)")
    for panel in (rate, memory):
        panel.set(xlabel="Agents, each with its own policy", ylim=(0, 1.1 * panel.dataLim.ymax))
        panel.grid(alpha=0.3)
    figure.savefig(out, dpi=100)


if __name__ == "__main__":
    runs = list(map(measure, GAMES))
    print_table(
        ["Agents", "Agent-steps/s", "Peak memory", "Start"],
        (
            [
                f"{r['agents']:,}",
                f"{r['rate']:,.0f}",
                f"{r['peak_gib']:.1f} GiB",
                f"{r['start']:.1f} s",
            ]
            for r in runs
        ),
    )
    plot(runs, sys.argv[1])
