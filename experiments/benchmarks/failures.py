"""How quickly mistakes are refused, and how long a lost runner or node holds training up.

Run it as `cluster/isolated.sh python experiments/benchmarks/failures.py`.
"""

import json
import os
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil
from commands import DMFG, WORKLOAD, print_table
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

LOCAL_CLUSTER = Path(__file__).parents[2] / "cluster" / "local.sh"
SUBMIT = ["submit", "--address", "http://127.0.0.1:8265"]


def seconds_to_refuse(*words, **variables):
    began = time.monotonic()
    ended = subprocess.run([*DMFG, *map(str, words)], env=os.environ | variables)
    assert ended.returncode == 2
    return time.monotonic() - began


def longest_pause_after(kill, run):
    """The longest time between two rounds, in the 20 s after `kill` has ended its processes."""
    killed_at = time.time()
    for process in kill:
        process.kill()
    time.sleep(20)
    rounds = [event.wall_time for event in EventAccumulator(str(run)).Reload().Scalars("run/games")]
    return np.diff([killed_at, *(at for at in rounds if at > killed_at), time.time()]).max()


def on_worker(state):
    session = int((state / "worker.session").read_text())
    listing = subprocess.check_output(["ps", "-o", "pid=", "-s", str(session)])
    return [psutil.Process(int(pid)) for pid in listing.split()]


def measure(state):
    run = state / "run"
    train = ["train", WORKLOAD, "--out", run]
    many = ["--set", "runners=99"]
    yield "Too many CPUs, locally", seconds_to_refuse(*train, *many)
    yield "Too many CPUs, in a job", seconds_to_refuse(*SUBMIT, "--", *train, *many)
    yield "A wrong token", seconds_to_refuse(*SUBMIT, "--", *train, RAY_AUTH_TOKEN="wrong")
    elsewhere = ["submit", "--address", "http://127.0.0.1:9"]
    yield "An unreachable address", seconds_to_refuse(*elsewhere, "--", *train)

    options = ["--minutes", "2", "--set", "runners=1", "--set", "iteration_rounds=1"]
    options += ["--set", "checkpoint.every_seconds=5", "--set", "checkpoint.replay=false"]
    subprocess.run([*DMFG, *SUBMIT, "--detach", "--", *train, *options], check=True)
    summary = run / "summary.json"
    while not summary.exists() or json.loads(summary.read_text())["rounds"] < 20:
        time.sleep(1)
    runner = [each for each in on_worker(state) if "ArrayEnvRunner" in " ".join(each.cmdline())]
    assert runner
    yield "Pause after a runner is killed", longest_pause_after(runner, run)
    yield "Pause after its node is killed", longest_pause_after(on_worker(state), run)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(prefix="dmfg") as folder:
        os.environ |= {"DMFG_CLUSTER_DIR": folder, "RAY_AUTH_TOKEN_PATH": f"{folder}/token"}
        subprocess.run([LOCAL_CLUSTER, "start"], check=True)
        try:
            rows = [[event, f"{seconds:.1f}"] for event, seconds in measure(Path(folder))]
        finally:
            subprocess.run([LOCAL_CLUSTER, "stop"], check=True)
    print_table(["Event", "Seconds"], rows)
