"""Choose the price of driving for the rule that does not learn, on a validation day.

python experiments/ridepool/tune_price.py CITY 2016-03-22
"""

import json
from datetime import datetime
from typing import Annotated

import numpy as np
import typer

from dmfg_rllib.ridepool.day import Day
from dmfg_rllib.ridepool.metrics import measure
from dmfg_rllib.ridepool.myopic import play_myopic
from dmfg_rllib.ridepool.scenario import load_city
from dmfg_rllib.ridepool.settings import RidePoolSettings

PRICES = (0, 0.05, 0.1, 0.15, 0.175, 0.2, 0.225, 0.25, 0.275, 0.3, 0.35)


def main(
    city: str,
    day: Annotated[datetime, typer.Argument(formats=["%Y-%m-%d"])],
    vehicles: int = 100,
    seeds: int = 3,
    price: Annotated[list[float] | None, typer.Option(help="Try these prices only.")] = None,
) -> None:
    """Print, as one line of JSON for each price, the requests served with each seed."""
    settings = RidePoolSettings(city=city, vehicles=vehicles)
    loaded = load_city(settings)
    for tried in price or PRICES:
        days = (Day(loaded, settings, day.date(), seed) for seed in range(seeds))
        served = [measure([play_myopic(each, tried)])["served"] for each in days]
        print(json.dumps({"price": tried, "mean": round(np.mean(served)), "served": served}))


if __name__ == "__main__":
    typer.run(main)
