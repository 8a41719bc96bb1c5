"""Time one day under a dispatcher that does not learn, then audit its event log.

python experiments/ridepool/time_day.py CITY 2016-04-04 --vehicles 1000
"""

import json
import resource
import time
from datetime import datetime
from typing import Annotated

import typer

from dmfg_rllib.ridepool.checker import violations
from dmfg_rllib.ridepool.day import Day
from dmfg_rllib.ridepool.metrics import measure
from dmfg_rllib.ridepool.myopic import play_myopic
from dmfg_rllib.ridepool.scenario import load_city
from dmfg_rllib.ridepool.settings import RidePoolSettings


def main(
    city: str,
    day: Annotated[datetime, typer.Argument(formats=["%Y-%m-%d"])],
    vehicles: int = 100,
    price: float = 0.0,
    seed: int = 0,
) -> None:
    """The time covers loading the city, the day and its metrics."""
    began = time.perf_counter()
    settings = RidePoolSettings(city=city, vehicles=vehicles)
    log = play_myopic(Day(load_city(settings), settings, day.date(), seed), price)
    metrics = measure([log])
    cost = {
        "seconds": round(time.perf_counter() - began, 1),
        "peak_mib": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024,
    }
    print(json.dumps({**cost, "violations": len(violations(log)), **metrics}))


if __name__ == "__main__":
    typer.run(main)
