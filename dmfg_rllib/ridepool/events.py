"""The event log: all that the checker, the metrics and the replay know of a day."""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from dmfg_rllib.ridepool.city import City, Requests
from dmfg_rllib.ridepool.settings import RidePoolSettings


class EventType(IntEnum):
    PASS = 0  # the vehicle is at a node; logged once a batch, with no request
    ACCEPT = 1  # the vehicle is given a request; logged with no node
    PICKUP = 2
    DROPOFF = 3


EVENT = np.dtype([(name, np.int32) for name in ("time", "vehicle", "kind", "request", "node")])


@dataclass(frozen=True, eq=False)
class DayLog:
    city: City
    settings: RidePoolSettings
    requests: Requests  # those of the batches that were played
    events: np.ndarray  # of EVENT; each vehicle's movements stand in the order they happened
    start: int  # the time of the first batch
    end: int  # the time at which the batch after the last would be due

    def of_kind(self, kind: EventType) -> np.ndarray:
        return self.events[self.events["kind"] == kind]
