"""The dispatchers that do not learn: `co`, and `co` with a price on driving."""

import numpy as np

from dmfg_rllib.ridepool.day import Day
from dmfg_rllib.ridepool.events import DayLog
from dmfg_rllib.ridepool.options import Options


def myopic_scores(options: Options, price: float = 0.0) -> np.ndarray:
    """Requests accepted, less `price` for each added minute of driving. A price of 0 is `co`."""
    if price > 0:
        return options.accepted - price / 60 * options.added_seconds
    # All the driving that a batch can add is worth less than one request, so it only breaks ties.
    most_added = np.maximum.reduceat(options.added_seconds, options.first[:-1]).sum()
    return options.accepted - options.added_seconds / (most_added + 1.0)


def play_myopic(day: Day, price: float = 0.0) -> DayLog:
    while not day.done:
        options = day.options()
        day.assign(options, myopic_scores(options, price))
    return day.log()
