"""Cities small enough to work out on paper."""

from datetime import date

import numpy as np

from dmfg_rllib.ridepool.city import City, Requests
from dmfg_rllib.ridepool.day import Day
from dmfg_rllib.ridepool.settings import RidePoolSettings
from dmfg_rllib.ridepool.streets import Streets

DAY = date(2020, 1, 6)


def city_of(edges, trips):
    """`edges` are (source, target, seconds); `trips` are (time, origin, destination)."""
    source, target, seconds = np.array(edges).T
    nodes = source.max() + 1
    streets = Streets(np.zeros(nodes), np.arange(nodes) * 0.01, source, target, seconds)
    requests = Requests.in_order(*np.array(trips).reshape(-1, 3).T)
    return City("toy", streets, streets.travel_table(), {DAY: len(trips)}, lambda day: requests)


def line_day(trips, parked, batches=1, **settings):
    """Ten nodes on a line, 100 s apart, with the vehicles at the nodes `parked`."""
    edges = [(a, b, 100) for n in range(9) for a, b in ((n, n + 1), (n + 1, n))]
    city, settings = city_of(edges, trips), RidePoolSettings(vehicles=len(parked), **settings)
    days = (Day(city, settings, DAY, seed, batches=batches) for seed in range(10_000))
    return next(day for day in days if day.fleet.places["node"].tolist() == parked)


def random_day(seed, **settings):
    """Eight batches on a one-way ring with random short cuts."""
    rng = np.random.default_rng(seed)
    pairs = {(n, (n + 1) % 8) for n in range(8)}
    pairs |= {(a, b) for a, b in rng.integers(8, size=(10, 2)).tolist() if a != b}
    edges = [(a, b, rng.integers(5, 120)) for a, b in sorted(pairs)]
    trips = [(rng.integers(420), *rng.choice(8, 2, replace=False)) for _ in range(22)]
    drawn = {"vehicles": 3, "capacity": rng.integers(1, 5), "pickup_limit": rng.integers(60, 300)}
    settings = RidePoolSettings(**{key: int(value) for key, value in drawn.items()} | settings)
    return Day(city_of(edges, trips), settings, DAY, seed, batches=8)
