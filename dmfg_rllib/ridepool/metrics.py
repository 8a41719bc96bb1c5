"""What a dispatcher achieved, worked out from event logs."""

from collections.abc import Iterable
from typing import TypedDict

import numpy as np

from dmfg_rllib.ridepool.events import DayLog, EventType


class Metrics(TypedDict):
    """Ready for JSON. A mean or a rate over nothing is None."""

    requests: int
    served: int
    service_rate: float | None
    mean_wait_seconds: float | None  # from request to pickup
    mean_detour_seconds: float | None  # time aboard beyond the direct time
    mean_occupancy: float | None  # riders in a vehicle, over all vehicles and the time played
    service_rate_by_hour: list[float | None]  # by the hour of the request


def measure(logs: Iterable[DayLog]) -> Metrics:
    """The metrics of all the days together. Logs are read one at a time."""
    made, served = np.zeros(24, int), np.zeros(24, int)
    waiting = detour = rider_seconds = vehicle_seconds = 0
    for log in logs:
        pickups, dropoffs = log.of_kind(EventType.PICKUP), log.of_kind(EventType.DROPOFF)
        asked, origin, destination = (column[dropoffs["request"]] for column in log.requests)
        made += np.bincount(log.requests.time // 3600, minlength=24)
        served += np.bincount(asked // 3600, minlength=24)
        boarded, alighted = pickups["time"], dropoffs["time"]
        direct = int(log.city.travel[origin, destination].sum())
        waiting += boarded.sum() - asked.sum()
        detour += alighted.sum() - boarded.sum() - direct
        rider_seconds += alighted.clip(max=log.end).sum() - boarded.clip(max=log.end).sum()
        vehicle_seconds += log.settings.vehicles * (log.end - log.start)
    return Metrics(
        requests=int(made.sum()),
        served=int(served.sum()),
        service_rate=_ratio(served.sum(), made.sum()),
        mean_wait_seconds=_ratio(waiting, served.sum()),
        mean_detour_seconds=_ratio(detour, served.sum()),
        mean_occupancy=_ratio(rider_seconds, vehicle_seconds),
        service_rate_by_hour=[_ratio(*hour) for hour in zip(served, made, strict=True)],
    )


def _ratio(total: float, count: float) -> float | None:
    return float(total / count) if count else None
