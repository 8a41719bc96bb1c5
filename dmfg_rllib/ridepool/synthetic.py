"""A small invented city with rush hours, for use without any data."""

from datetime import date, timedelta
from functools import cache, partial

import numpy as np

from dmfg_rllib.ridepool.city import DAY_SECONDS, City, Requests
from dmfg_rllib.ridepool.streets import METRES_PER_DEGREE, Streets

SIDE = 20
BLOCK_METRES = 300
REQUESTS_A_DAY = 40_000
DAYS = [date(2000, 1, 3) + timedelta(days=offset) for offset in range(5)]


@cache
def synthetic_city() -> City:
    """A 20 x 20 grid with quick avenues. People ride to the centre at 08:00 and home at 18:00."""
    streets = _grid()
    days = dict.fromkeys(DAYS, REQUESTS_A_DAY)
    read_day = partial(_requests, streets)
    return City("synthetic city", streets, streets.travel_table(), days, read_day, synthetic=True)


def _grid() -> Streets:
    node = np.arange(SIDE * SIDE).reshape(SIDE, SIDE)
    row, column = np.divmod(node.ravel(), SIDE)
    one_end = np.concatenate([node[:, :-1], node.T[:, :-1]]).ravel()
    other_end = np.concatenate([node[:, 1:], node.T[:, 1:]]).ravel()
    on_avenue = np.tile(np.repeat(np.arange(SIDE) % 5 == 2, SIDE - 1), 2)
    degrees = BLOCK_METRES / METRES_PER_DEGREE
    return Streets(
        lat=row * degrees,
        lon=column * degrees,
        source=np.concatenate([one_end, other_end]),
        target=np.concatenate([other_end, one_end]),
        seconds=np.tile(np.where(on_avenue, 35, 60), 2),
    )


def _requests(streets: Streets, day: date) -> Requests:
    rng = np.random.default_rng(day.toordinal())

    def around(*centres: tuple[int, int], metres: float) -> np.ndarray:
        squares = ((streets.xy[:, None] - np.array(centres)) ** 2).sum(axis=2)
        weight = np.exp(-squares / (2 * metres**2)).sum(axis=1)
        return weight / weight.sum()

    work = around((0, 0), metres=700)
    homes = around((-2000, 1800), (2100, 1500), (500, -2200), metres=900)
    anywhere = around((0, 0), metres=2000)
    flows = [  # share of the day, peak hour, spread in hours, from, to
        (0.25, 8, 1.0, homes, work),
        (0.30, 18, 1.3, work, homes),
        (0.45, 14, 5.0, anywhere, anywhere),
    ]
    parts = []
    for share, peak, spread, origins, destinations in flows:
        count = round(share * REQUESTS_A_DAY)
        time = (rng.normal(peak, spread, count) * 3600).astype(int) % DAY_SECONDS
        origin = rng.choice(streets.nodes, count, p=origins)
        destination = origin.copy()
        while (same := destination == origin).any():
            destination[same] = rng.choice(streets.nodes, same.sum(), p=destinations)
        parts.append((time, origin, destination))
    return Requests.in_order(*np.concatenate(parts, axis=1))
