"""Battle with default settings, against every bot: `python strength.py FOLDER [SEED]...`.

It trains each seed for ten minutes, unless FOLDER has that run, and prints the wins of 100 games.
"""

import json
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import stock_battle
from commands import evaluate, print_table, train

BOTS = ("scripted", "bots:rusher", "bots:guard", "bots:skirmisher", "bots:pack")


def trained(folder, seed):
    run = folder / f"seed-{seed}"
    if not run.exists():
        train("battle", run, "--minutes", 10, "--seed", seed)
    return run


def row(run):
    wins = [each["wins"] for each in evaluate(run, *BOTS)["opponents"]]
    steps = json.loads((run / "summary.json").read_text())["agent_steps"]
    return [run.name, f"{steps / 1e6:.0f} million", *wins, stock_battle.match(run, 100)["wins"]]


if __name__ == "__main__":
    runs = [trained(Path(sys.argv[1]).absolute(), seed) for seed in sys.argv[2:] or "12345"]
    os.chdir(Path(__file__).parent)  # where `dmfg evaluate` finds the bots
    header = ["Run", "Agent-steps", *BOTS, "scripted, in stock battle_v4"]
    with ThreadPoolExecutor(2) as pool:
        print_table(header, pool.map(row, runs))
