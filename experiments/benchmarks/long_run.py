"""Memory over a long run with default settings: `python long_run.py RUN [MINUTES [WORD]...]`."""

import subprocess
import sys
import time

import numpy as np
import psutil
from commands import DMFG, print_table

SPANS = 6

if __name__ == "__main__":
    run, minutes, *words = sys.argv[1:] if sys.argv[2:] else [sys.argv[1], "30"]
    command = [*DMFG, "train", "battle", "--out", run, "--minutes", minutes, *words]
    resident = []
    with subprocess.Popen(command) as training:
        while training.poll() is None:
            resident.append(psutil.Process(training.pid).memory_info().rss / 2**20)
            time.sleep(1)
    span = float(minutes) / SPANS
    print_table(
        ["Minutes", "Median MiB", "Most MiB"],
        (
            [f"{n * span:g} to {(n + 1) * span:g}", f"{np.median(part):,.0f}", f"{part.max():,.0f}"]
            for n, part in enumerate(np.array_split(np.array(resident), SPANS))
        ),
    )
    sys.exit(training.returncode)
