"""Time the default method on a grid of 10,000 states, and report its peak memory."""

import argparse
import resource
import time

from dmfg_rllib.equilibrium import load_game, solve


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--horizon", type=int, default=20)
    parser.add_argument("--tolerance", type=float, default=1e-5)
    options = parser.parse_args()
    start, milestone = time.perf_counter(), 1e-2

    def report(iteration: int, exploitability: float) -> None:
        nonlocal milestone
        while exploitability < milestone and milestone >= options.tolerance / 2:
            peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024  # KiB on Linux
            seconds = time.perf_counter() - start
            print(
                f"below {milestone:.0e}: {iteration} iterations, {seconds:.1f} s, {peak:.0f} MiB",
                flush=True,
            )
            milestone /= 10

    game = load_game("crowd-grid", side=100, horizon=options.horizon)
    print(solve(game, tolerance=options.tolerance, on_iteration=report).outcome)


if __name__ == "__main__":
    main()
