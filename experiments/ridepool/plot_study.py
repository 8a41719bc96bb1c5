"""Draw the paper's four plots from the table that run_study.py wrote.

python experiments/ridepool/plot_study.py experiments/ridepool/study.csv docs/figures/ride-pool.png
"""

import csv
from pathlib import Path

import numpy as np
import typer
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from dmfg_rllib.ridepool.settings import RidePoolSettings

LABELS = {"vehicles": "Vehicles", "pickup_limit": "Pickup limit (s)", "capacity": "Capacity"}


def main(table: Path, out: Path) -> None:
    rows, defaults = list(csv.DictReader(table.read_text().splitlines())), RidePoolSettings()

    def varied(row: dict[str, str]) -> set[str]:
        return {axis for axis in LABELS if int(row[axis]) != getattr(defaults, axis)}

    figure = Figure(figsize=(9, 6.4), layout="constrained")
    *panels, over_day = figure.subplots(2, 2).flat
    for dispatcher, marker in zip(
        dict.fromkeys(row["dispatcher"] for row in rows), "os^Dv", strict=False
    ):
        own = [row for row in rows if row["dispatcher"] == dispatcher]
        for panel, (axis, label) in zip(panels, LABELS.items(), strict=True):
            line = [row for row in own if varied(row) <= {axis}]
            x, y = zip(*sorted((int(r[axis]), float(r["service_rate"])) for r in line), strict=True)
            panel.plot(x, y, marker=marker)
            panel.set(xlabel=label, xticks=x)
        [usual] = [row for row in own if not varied(row)]
        hourly = np.array(usual["service_rate_by_hour"].split(), float)
        over_day.plot(np.arange(24) + 0.5, hourly, marker=marker, markersize=3, label=dispatcher)
    over_day.set(xlabel="Hour of the request", xticks=range(0, 25, 4))
    over_day.legend(frameon=False)
    for panel in (*panels, over_day):
        panel.set(ylabel="Service rate", ylim=(0, 1.05 * panel.dataLim.ymax))
        panel.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
        panel.grid(alpha=0.3)
    out.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(out, dpi=100)


if __name__ == "__main__":
    typer.run(main)
