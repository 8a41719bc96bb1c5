"""What a vehicle's networks see: its state after an option, and the mean field around it."""

import numpy as np

from dmfg_rllib.algorithms.rule import UpdateRule
from dmfg_rllib.kernels.compiling import kernel
from dmfg_rllib.kernels.sparse import Rows
from dmfg_rllib.mean_field.shares import shares_of
from dmfg_rllib.ridepool.algorithms import NeurADP
from dmfg_rllib.ridepool.city import DAY_SECONDS, City
from dmfg_rllib.ridepool.day import Day
from dmfg_rllib.ridepool.routes import Routes
from dmfg_rllib.ridepool.settings import RidePoolSettings

# A state is a summary of the route, the time of day, and the route's course over time.
_SUMMARY, _CLOCK = 10, 4
_SECONDS_AHEAD = (60, 300, 600, 900, 1200)
_COURSE = 4 + 2 * len(_SECONDS_AHEAD)
FEATURES = _SUMMARY + _CLOCK + _COURSE

# Networks see a mean field as shares. Beside one bin of this fixed count, shares keep their size.
_YARDSTICK = 64
_LANDMARKS = 256


def mean_field_width(settings: RidePoolSettings) -> int:
    return 2 * settings.nearby_districts + 1


def mean_fields(day: Day) -> np.ndarray:
    """[vehicles, width]: shares of the nearby requests and free seats, and of the yardstick."""
    field = day.mean_field().reshape(day.settings.vehicles, -1)
    counts = np.full((len(field), mean_field_width(day.settings)), _YARDSTICK)
    counts[:, :-1] = field
    return shares_of(counts, counts.shape[1:])


def places_in(city: City) -> np.ndarray:
    """[nodes, 3], standardised: across the city, along it, and the mean time to get there."""
    xy = city.streets.xy - city.streets.xy.mean(axis=0)
    landmarks = np.linspace(0, city.streets.nodes - 1, _LANDMARKS).astype(int)
    axes = np.linalg.eigh(xy.T @ xy)[1]
    # An axis may come out pointing either way, and a run must see the same map on every machine.
    axes *= np.sign(axes[np.abs(axes).argmax(axis=0), [0, 1]])
    places = np.column_stack([xy @ axes, city.travel[landmarks].mean(axis=0)])
    return ((places - places.mean(axis=0)) / (places.std(axis=0) + 1)).astype(np.float32)


def option_states(day: Day, places: np.ndarray) -> np.ndarray:
    """[options, FEATURES]: the vehicle's state after each current option."""
    routes, settings = day.options().routes, day.settings
    states = np.empty((len(routes.first) - 1, FEATURES), np.float32)
    given = (routes, day.time, settings.capacity, settings.pickup_limit, places)
    _summarise(*given, states[:, :_SUMMARY])
    angles = 2 * np.pi * day.time / DAY_SECONDS * np.arange(1, 1 + _CLOCK // 2)
    states[:, _SUMMARY:-_COURSE] = np.concatenate([np.sin(angles), np.cos(angles)])
    _trace(*given, states[:, -_COURSE:])
    return states


def as_rows(states: np.ndarray, rule: UpdateRule) -> Rows:
    """The part of states [..., FEATURES] that an algorithm sees, as stacked networks take it.

    A vehicle alone makes one sample a batch, and learns sooner without the route's course.
    """
    seen = states if isinstance(rule, NeurADP) else states[..., :-_COURSE]
    *shape, width = seen.shape
    index = np.tile(np.arange(width, dtype=np.uint16), seen.size // width)
    return Rows.in_order(np.full(shape, width), index, seen.ravel())


@kernel()
def _summarise(
    routes: Routes, now: int, capacity: int, limit: int, places: np.ndarray, states: np.ndarray
) -> None:
    """The constants bring a busy vehicle's features near 0, with a spread of about 1."""
    stops = routes.stops
    for row, state in enumerate(states):
        first, last = routes.first[row], routes.first[row + 1] - 1
        seat_seconds = hurried_seconds = 0.0
        for at in range(first + 1, last + 1):
            leg = stops[at].arrival - stops[at - 1].arrival
            seat_seconds += leg * stops[at - 1].load
            # A leg counts in full if it can bear no delay, and not at all with ample slack.
            hurried_seconds += leg * max(1 - stops[at].slack / limit, 0)
        riders = (last - first + stops[first].load) / 2  # aboard or waiting
        state[0] = (stops[last].arrival - now) / 400 - 2.5
        state[1] = 4 * riders / capacity - 2.5
        state[2] = seat_seconds / capacity / 250 - 2
        state[3] = hurried_seconds / 400 - 1.5
        for axis in range(3):
            total = 0.0
            for at in range(first, last + 1):
                total += places[stops[at].node, axis]
            state[4 + axis] = places[stops[last].node, axis]
            state[7 + axis] = total / (last + 1 - first)


@kernel()
def _trace(
    routes: Routes, now: int, capacity: int, limit: int, places: np.ndarray, states: np.ndarray
) -> None:
    """The vehicle's place and load now, then its load and slack at some times ahead."""
    stops = routes.stops
    for row, state in enumerate(states):
        at, last = routes.first[row], routes.first[row + 1] - 1
        for axis in range(3):
            state[axis] = places[stops[at].node, axis]
        state[3] = 3 * stops[at].load / capacity - 1.5
        for moment, seconds in enumerate(_SECONDS_AHEAD):
            while at < last and stops[at + 1].arrival <= now + seconds:
                at += 1
            slack = min(stops[at + 1].slack, limit) if at < last else limit
            state[4 + 2 * moment] = 3 * stops[at].load / capacity - 1.5
            state[5 + 2 * moment] = 2 * np.sqrt(slack / limit) - 1
