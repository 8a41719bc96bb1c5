"""Vehicles' routes as flat arrays, and the compiled code that drives along them."""

from typing import NamedTuple

import numpy as np

from dmfg_rllib.kernels.compiling import kernel
from dmfg_rllib.ridepool.events import EVENT, EventType

STOP = np.dtype(
    [
        ("node", np.int32),
        ("arrival", np.int32),  # seconds after midnight
        ("deadline", np.int32),
        ("slack", np.int32),  # the delay that this stop and all later ones can bear
        ("request", np.int32),
        ("change", np.int16),  # +1 at a pickup, -1 at a drop-off
        ("load", np.int16),  # riders aboard on leaving
    ]
)


class Routes(NamedTuple):
    """Route r is `stops[first[r]:first[r + 1]]`.

    Its first entry is the vehicle's place, of which only node, arrival and load count. A vehicle
    cannot turn inside a street, so that is the next node it reaches.
    """

    first: np.ndarray
    stops: np.ndarray

    @classmethod
    def parked(cls, nodes: np.ndarray, time: int) -> "Routes":
        stops = np.zeros(len(nodes), STOP)
        stops["node"], stops["arrival"] = nodes, time
        return cls(np.arange(len(nodes) + 1), stops)

    @property
    def places(self) -> np.ndarray:
        return self.stops[self.first[:-1]]

    @property
    def stop_counts(self) -> np.ndarray:
        return np.diff(self.first) - 1


class Roads(NamedTuple):
    """The streets as compiled code reads them: travel times, and edges by their source."""

    travel: np.ndarray
    first_edge: np.ndarray
    edge_target: np.ndarray
    edge_seconds: np.ndarray


@kernel()
def drive(
    routes: Routes, chosen: np.ndarray, idle_goal: np.ndarray, until: int, roads: Roads
) -> tuple[Routes, np.ndarray]:
    """Drive vehicle v along route `chosen[v]`. Returns the fleet's routes and events at `until`.

    A vehicle with no stops heads for `idle_goal[v]`, or waits if that is negative.
    """
    size = (routes.first[chosen + 1] - routes.first[chosen]).sum()
    first, stops = np.zeros(len(chosen) + 1, np.int64), np.empty(size, STOP)
    events, logged = np.empty(size, EVENT), 0
    for vehicle, route in enumerate(chosen):
        at, end = routes.first[route], routes.first[route + 1]
        while at + 1 < end and routes.stops[at + 1].arrival <= until:
            at += 1
            stop = routes.stops[at]
            kind = EventType.PICKUP if stop.change > 0 else EventType.DROPOFF
            _record(events[logged], stop, vehicle, kind, stop.request)
            logged += 1
        first[vehicle + 1] = first[vehicle] + end - at
        for offset in range(end - at):
            stops[first[vehicle] + offset] = routes.stops[at + offset]
        place = stops[first[vehicle]]
        goal = routes.stops[at + 1].node if at + 1 < end else idle_goal[vehicle]
        if goal >= 0:
            _move_towards(place, goal, until, roads)
        place.arrival = max(place.arrival, until)
        _record(events[logged], place, vehicle, EventType.PASS, -1)
        logged += 1
    return Routes(first, stops[: first[-1]]), events[:logged].copy()


@kernel()
def _move_towards(place: np.record, goal: int, until: int, roads: Roads) -> None:
    while place.node != goal and place.arrival < until:
        best_edge, best_seconds = -1, np.inf
        for edge in range(roads.first_edge[place.node], roads.first_edge[place.node + 1]):
            seconds = roads.edge_seconds[edge] + roads.travel[roads.edge_target[edge], goal]
            if seconds < best_seconds:
                best_edge, best_seconds = edge, seconds
        place.node = roads.edge_target[best_edge]
        place.arrival += roads.edge_seconds[best_edge]


@kernel()
def _record(event: np.record, stop: np.record, vehicle: int, kind: EventType, request: int) -> None:
    event.time, event.node = stop.arrival, stop.node
    event.vehicle, event.kind, event.request = vehicle, kind.value, request
