"""Compiled option generation: what each vehicle could do with a batch of requests."""

from typing import NamedTuple

import numpy as np

from dmfg_rllib.kernels.compiling import kernel
from dmfg_rllib.ridepool.routes import STOP, Routes

RIDE = np.dtype(
    [
        (name, np.int32)
        for name in ("request", "origin", "destination", "direct", "pickup_by", "dropoff_by")
    ]
)
INFEASIBLE = 1 << 30


class Options(NamedTuple):
    """Every vehicle's options, one row each. A vehicle's first option is to accept nothing."""

    first: np.ndarray  # [vehicles + 1]: vehicle v has the rows first[v]:first[v + 1]
    vehicle: np.ndarray
    accepted: np.ndarray  # how many requests the option accepts
    added_seconds: np.ndarray  # how much longer it makes the vehicle's route
    parent: np.ndarray  # the earlier row that this one adds a request to, or -1
    ride: np.ndarray  # that request's position in the batch, or -1
    routes: Routes  # the vehicle's route after each option

    def rides_of(self, row: int) -> list[int]:
        """The positions in the batch of the requests that one option accepts."""
        rides = []
        while self.parent[row] >= 0:
            rides.append(int(self.ride[row]))
            row = self.parent[row]
        return rides[::-1]


@kernel()
def generate_options(
    fleet: Routes, rides: np.ndarray, travel: np.ndarray, capacity: int, nearest: int, tries: int
) -> Options:
    """Give each vehicle nothing, every offered request that fits, and up to `tries` bundles.

    Requests are taken in order of the driving that they add alone, and each is tried on top of
    every option so far. So the tries go to the bundles of the cheapest requests.
    """
    vehicles = len(fleet.first) - 1
    offered = _offers(fleet, rides, travel, nearest)
    most = vehicles * (1 + tries) + len(rides) * nearest
    vehicle_of, accepted = np.empty(most, np.int32), np.empty(most, np.int32)
    added, parent = np.empty(most, np.int32), np.empty(most, np.int32)
    ride_of = np.empty(most, np.int32)
    first, first_stop = np.zeros(vehicles + 1, np.int64), np.empty(most + 1, np.int64)
    stops = np.empty(32 * len(fleet.stops), STOP)
    first_stop[0] = row = 0
    for vehicle in range(vehicles):
        start, end = fleet.first[vehicle], fleet.first[vehicle + 1]
        fitting = _fitting(fleet.stops, start, end, rides, offered[vehicle], travel, capacity)
        longest = end - start + 2 * min(len(fitting), tries + 1)
        stops = _with_room(stops, first_stop[row], (1 + len(fitting) + tries) * longest)

        nothing = row
        vehicle_of[row], accepted[row], added[row] = vehicle, 0, 0
        parent[row] = ride_of[row] = -1
        first_stop[row + 1] = _copy(fleet.stops, start, end, stops, first_stop[row])
        row += 1
        tries_left = tries
        for ride in fitting:
            bases = min(row - nothing, 1 + tries_left)
            tries_left -= bases - 1
            for base in range(nothing, nothing + bases):
                start, end = first_stop[base], first_stop[base + 1]
                seconds, pickup, dropoff = _cheapest_insertion(
                    stops, start, end, rides[ride], travel, capacity
                )
                if seconds == INFEASIBLE:
                    continue
                first_stop[row + 1] = _insert(
                    stops, start, end, rides[ride], pickup, dropoff, first_stop[row], travel
                )
                vehicle_of[row], parent[row], ride_of[row] = vehicle, base, ride
                accepted[row], added[row] = accepted[base] + 1, added[base] + seconds
                row += 1
        first[vehicle + 1] = row
    routes = Routes(first_stop[: row + 1], stops[: first_stop[row]])
    return Options(
        first, vehicle_of[:row], accepted[:row], added[:row], parent[:row], ride_of[:row], routes
    )


@kernel()
def _offers(fleet: Routes, rides: np.ndarray, travel: np.ndarray, nearest: int) -> np.ndarray:
    """[vehicles, rides]: is the vehicle among the nearest to the pickup, and near enough?"""
    vehicles = len(fleet.first) - 1
    arrival = np.empty((len(rides), vehicles), np.int32)
    for vehicle in range(vehicles):
        place = fleet.stops[fleet.first[vehicle]]
        for ride in range(len(rides)):
            arrival[ride, vehicle] = place.arrival + travel[place.node, rides[ride].origin]
    offered = np.zeros((vehicles, len(rides)), np.bool_)
    in_reach = np.empty(vehicles, np.int64)
    for ride in range(len(rides)):
        count = 0
        for vehicle in range(vehicles):
            # One key orders by time, and then by vehicle.
            in_reach[count] = arrival[ride, vehicle] * vehicles + vehicle
            count += arrival[ride, vehicle] <= rides[ride].pickup_by
        keys = in_reach[:count]
        if count > nearest:
            keys = np.partition(keys, nearest)[:nearest]
        for key in keys:
            offered[key % vehicles, ride] = True
    return offered


@kernel()
def _fitting(
    stops: np.ndarray,
    start: int,
    end: int,
    rides: np.ndarray,
    offered: np.ndarray,
    travel: np.ndarray,
    capacity: int,
) -> np.ndarray:
    """The offered rides that fit into a route on their own, the cheapest first."""
    keys, count = np.empty(len(rides), np.int64), 0
    for ride in range(len(rides)):
        if offered[ride]:
            seconds = _cheapest_insertion(stops, start, end, rides[ride], travel, capacity)[0]
            keys[count] = seconds * len(rides) + ride
            count += seconds != INFEASIBLE
    return np.sort(keys[:count]) % max(len(rides), 1)


@kernel(inline="always")
def _cheapest_insertion(
    stops: np.ndarray, start: int, end: int, ride: np.record, travel: np.ndarray, capacity: int
) -> tuple[int, int, int]:
    """The least added time, and the stops after which the pickup and the drop-off then go."""
    best = (INFEASIBLE, start, start)
    for i in range(start, end):
        if stops[i].load >= capacity:
            continue
        pickup = stops[i].arrival + travel[stops[i].node, ride.origin]
        if pickup > ride.pickup_by:
            break  # by the triangle inequality, no later stop gets there sooner
        delay = 0
        if i + 1 < end:
            delay = pickup + travel[ride.origin, stops[i + 1].node] - stops[i + 1].arrival
            if delay > stops[i + 1].slack or delay >= best[0]:
                continue
        dropoff = pickup + ride.direct
        for j in range(i, end):
            if j > i:
                dropoff = stops[j].arrival + delay + travel[stops[j].node, ride.destination]
                if stops[j].load >= capacity:
                    break
            if dropoff > ride.dropoff_by:
                break
            if j + 1 < end:
                added = dropoff + travel[ride.destination, stops[j + 1].node] - stops[j + 1].arrival
                if added > stops[j + 1].slack:
                    continue
            else:
                added = dropoff - stops[j].arrival
            if added < best[0]:
                best = (added, i, j)
    return best


@kernel(inline="always")
def _insert(
    stops: np.ndarray,
    start: int,
    end: int,
    ride: np.record,
    pickup_after: int,
    dropoff_after: int,
    out: int,
    travel: np.ndarray,
) -> int:
    """Write the route `start:end`, with the ride in it, from `out` on. Returns its end."""
    at, delay = out, 0
    for old in range(start, end):
        stops[at] = stops[old]
        if old == pickup_after + 1 or old == dropoff_after + 1:
            reached = stops[at - 1].arrival + travel[stops[at - 1].node, stops[at].node]
            delay = reached - stops[old].arrival
        stops[at].arrival += delay
        stops[at].load += pickup_after < old <= dropoff_after
        at += 1
        if old == pickup_after:
            _add_stop(stops[at], stops[at - 1], ride, ride.origin, ride.pickup_by, 1, travel)
            at += 1
        if old == dropoff_after:
            _add_stop(stops[at], stops[at - 1], ride, ride.destination, ride.dropoff_by, -1, travel)
            at += 1
    slack = INFEASIBLE
    for new in range(at - 1, out, -1):
        slack = min(slack, stops[new].deadline - stops[new].arrival)
        stops[new].slack = slack
    return at


@kernel(inline="always")
def _add_stop(
    stop: np.record,
    previous: np.record,
    ride: np.record,
    node: int,
    deadline: int,
    change: int,
    travel: np.ndarray,
) -> None:
    stop.request, stop.node, stop.deadline, stop.change = ride.request, node, deadline, change
    stop.arrival = previous.arrival + travel[previous.node, node]
    stop.load = previous.load + change


@kernel()
def _copy(source: np.ndarray, start: int, end: int, target: np.ndarray, out: int) -> int:
    for offset in range(end - start):
        target[out + offset] = source[start + offset]
    return out + end - start


@kernel()
def _with_room(stops: np.ndarray, used: int, needed: int) -> np.ndarray:
    if used + needed <= len(stops):
        return stops
    larger = np.empty(2 * (used + needed), STOP)
    _copy(stops, 0, used, larger, 0)
    return larger
