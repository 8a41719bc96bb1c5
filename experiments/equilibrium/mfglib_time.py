"""Time MFGLib's tuned solvers, and write the best for each target to results/mfglib_times.json.

The best is the fastest that reaches the target, or else the one that comes nearest.

Run it after `mfglib_tune.py`, in an environment that has `mfglib==0.3.0`.
"""

import json
from typing import Any

import torch
from mfglib_tune import TUNED, configured, environment
from timing import median_seconds


def measure(game: str, target: float, solver: str, trial: dict[str, Any]) -> dict[str, Any]:
    env, instance = environment(game), configured(solver, trial["settings"])

    def run(iterations: int) -> list[float]:
        return instance.solve(env, max_iter=iterations, atol=target, rtol=None)[1]

    # A solver that misses the target is not charged for the iterations after its best one.
    scores = run(trial["iterations"])
    iterations = scores.index(min(scores))
    seconds, scores = median_seconds(lambda: run(iterations))
    return {
        "game": game,
        "target": target,
        "solver": solver,
        "iterations": iterations,
        "exploitability": min(scores),
        "seconds": seconds,
    }


def main() -> None:
    torch.set_num_threads(1)  # the tensors are too small to gain from more
    results = []
    for game, by_target in json.loads(TUNED.read_text()).items():
        # Settings tuned for one target may also be the best for another.
        trials = [pair for by_solver in by_target.values() for pair in by_solver.items()]
        nearest = min(trial["exploitability"] for _, trial in trials)
        for target in map(float, by_target):
            timed = [
                measure(game, target, solver, trial)
                for solver, trial in trials
                if trial["exploitability"] <= max(target, nearest)
            ]
            results.append(min(timed, key=lambda each: each["seconds"]))
            print(results[-1], flush=True)
    TUNED.with_name("mfglib_times.json").write_text(json.dumps(results, indent=1) + "\n")


if __name__ == "__main__":
    main()
