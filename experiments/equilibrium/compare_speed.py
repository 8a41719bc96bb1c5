"""Time the default method, untuned, beside the times that `mfglib_time.py` recorded."""

import json
from functools import partial
from pathlib import Path

from timing import median_seconds

from dmfg_rllib.equilibrium import load_game, solve

MFGLIB_TIMES = Path(__file__).parent / "results" / "mfglib_times.json"


def main() -> None:
    print("| Game | Target | MFGLib's best | Its time | Ours | Ratio |\n" + "|---" * 6 + "|")
    for rival in json.loads(MFGLIB_TIMES.read_text()):
        game, target = rival["game"], rival["target"]
        seconds, solution = median_seconds(partial(solve, load_game(game), tolerance=target))
        if not solution.converged:
            raise SystemExit(f"{game} did not reach {target}.")
        missed = rival["exploitability"] > target
        shortfall = f", only to {rival['exploitability']:.2g}" if missed else ""
        print(
            f"| `{game}` | {target:.0e} | {rival['solver']}{shortfall} "
            f"| {rival['seconds'] * 1e3:,.2f} ms | {seconds * 1e3:,.2f} ms "
            f"| {rival['seconds'] / seconds:,.1f} |"
        )


if __name__ == "__main__":
    main()
