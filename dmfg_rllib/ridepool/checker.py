"""An independent audit of an event log.

It shares no code with the simulator, and does not trust the city's table of travel times: it
works out its own from the edges.
"""

from collections.abc import Iterator

import numpy as np
from scipy.sparse.csgraph import dijkstra

from dmfg_rllib.ridepool.events import DayLog, EventType
from dmfg_rllib.ridepool.streets import Streets


def violations(log: DayLog) -> list[str]:
    """Every rule that the log breaks, in words. A valid log gives an empty list."""
    return [*_rider_violations(log), *_driving_violations(log)]


def _rider_violations(log: DayLog) -> Iterator[str]:
    limit = log.settings.pickup_limit
    asked, origin, destination = log.requests
    direct = _quickest(log.city.streets, origin, destination)
    promised: dict[int, tuple[int, int]] = {}  # request: the vehicle, and when it accepted
    aboard: list[set[int]] = [set() for _ in range(log.settings.vehicles)]
    picked_up, delivered = set(), set()
    for time, vehicle, kind, request, node in log.events[
        log.events["kind"] != EventType.PASS
    ].tolist():
        if not 0 <= request < len(asked):
            yield f"request {request} was never made"
            continue
        if kind == EventType.ACCEPT:
            rules = {
                "is accepted twice": request in promised,
                "is accepted outside its batch": not (
                    0 <= time - asked[request] < log.settings.batch_seconds
                ),
            }
            promised[request] = vehicle, time
        elif kind == EventType.PICKUP:
            owner, since = promised.get(request, (None, 0))
            rules = {
                "is picked up twice": request in picked_up,
                "is picked up without being accepted": owner != vehicle or time < since,
                "is picked up at the wrong node": node != origin[request],
                "is picked up late": time > asked[request] + limit,
                "boards a full vehicle": len(aboard[vehicle]) >= log.settings.capacity,
            }
            picked_up.add(request)
            aboard[vehicle].add(request)
        else:
            rules = {
                "is dropped off without being aboard": request not in aboard[vehicle],
                "is dropped off at the wrong node": node != destination[request],
                "is dropped off late": time > asked[request] + direct[request] + 2 * limit,
            }
            aboard[vehicle].discard(request)
            delivered.add(request)
        for rule, broken in rules.items():
            if broken:
                yield f"request {request} {rule} (vehicle {vehicle}, second {time})"
    for request in sorted(promised.keys() - delivered):
        yield f"request {request} is accepted but never delivered"


def _driving_violations(log: DayLog) -> Iterator[str]:
    seen = log.events[log.events["kind"] != EventType.ACCEPT]
    seen = seen[np.argsort(seen["vehicle"], kind="stable")]
    same_vehicle = seen["vehicle"][:-1] == seen["vehicle"][1:]
    left, reached = seen[:-1][same_vehicle], seen[1:][same_vehicle]
    needed = _quickest(log.city.streets, left["node"], reached["node"])
    taken = reached["time"] - left["time"]
    for leg in np.flatnonzero(taken < needed):
        yield (
            f"vehicle {left['vehicle'][leg]} drives too fast from second {left['time'][leg]}: "
            f"{taken[leg]} s for a leg of {needed[leg]:.0f} s"
        )


def _quickest(streets: Streets, starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
    seconds = np.empty(len(starts))
    order = np.argsort(starts)
    sources, first = np.unique(starts[order], return_index=True)
    for source, pairs in zip(sources, np.split(order, first)[1:], strict=True):
        seconds[pairs] = dijkstra(streets.graph, indices=source)[ends[pairs]]
    return seconds
