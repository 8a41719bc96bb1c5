"""Running `dmfg` as a user would, and measuring it from outside."""

import itertools
import json
import os
import subprocess
import sys
import time
from pathlib import Path

DMFG = [sys.executable, "-m", "dmfg_rllib"]
WORKLOAD = Path(__file__).with_name("battle.yaml")


def train(source, out, *words):
    """The run's summary, with its `rate` in agent-steps/s, the driver's `peak_gib`, and the
    seconds to the `start` of its first step."""
    began = time.time()
    process = subprocess.Popen([*DMFG, "train", source, "--out", out, *map(str, words)])
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, f"training on {source} failed"
    summary = json.loads(Path(out, "summary.json").read_text())
    rate = summary["agent_steps"] / summary["train_seconds"]
    # The events file is opened just before the first step, and is named for that time.
    opened = float(next(Path(out).glob("events.*")).name.split("tfevents.")[1])
    return summary | {"rate": rate, "start": opened - began, "peak_gib": usage.ru_maxrss / 2**20}


def evaluate(run, *words):
    """The match, with the `seconds` that the whole command took."""
    began = time.monotonic()
    output = subprocess.check_output([*DMFG, "evaluate", run, "--json", *map(str, words)])
    return json.loads(output) | {"seconds": time.monotonic() - began}


def print_table(header, rows):
    for row in itertools.chain([header, ["---"] * len(header)], rows):
        print("|", " | ".join(map(str, row)), "|", flush=True)
