"""Battle with default settings, against every bot: `python measure.py FOLDER [SEED]...`.

It trains each seed for ten minutes, unless FOLDER has that run, and prints the wins of 100 games.
"""

import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import stock_battle

DMFG = [sys.executable, "-m", "dmfg_rllib"]
BOTS = ("scripted", "bots:rusher", "bots:guard", "bots:skirmisher", "bots:pack")


def trained(folder, seed):
    run = folder / f"seed-{seed}"
    if not run.exists():
        words = ["battle", "--minutes", "10", "--seed", seed, "--out", run]
        subprocess.run([*DMFG, "train", *words], check=True)
    return run


def row(run):
    here = Path(__file__).parent
    match = subprocess.check_output([*DMFG, "evaluate", run, *BOTS, "--json"], cwd=here)
    wins = [each["wins"] for each in json.loads(match)["opponents"]]
    steps = json.loads((run / "summary.json").read_text())["agent_steps"]
    return [run.name, f"{steps / 1e6:.0f} million", *wins, stock_battle.match(run, 100)["wins"]]


if __name__ == "__main__":
    runs = [trained(Path(sys.argv[1]).absolute(), seed) for seed in sys.argv[2:] or "12345"]
    header = ["Run", "Agent-steps", *BOTS, "scripted, in stock battle_v4"]
    with ThreadPoolExecutor(2) as pool:
        for cells in (header, ["---"] * len(header), *pool.map(row, runs)):
            print("|", " | ".join(map(str, cells)), "|")
