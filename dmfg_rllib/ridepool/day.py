"""The simulator: a day of a fleet, one batch of requests at a time."""

from datetime import date
from functools import cached_property

import numpy as np

from dmfg_rllib.errors import InputError
from dmfg_rllib.ridepool.city import DAY_SECONDS, City, Requests
from dmfg_rllib.ridepool.districts import Districts
from dmfg_rllib.ridepool.events import EVENT, DayLog, EventType
from dmfg_rllib.ridepool.matching import match
from dmfg_rllib.ridepool.options import RIDE, Options, generate_options
from dmfg_rllib.ridepool.rebalancing import RECENT_SECONDS, rebalancing_goals
from dmfg_rllib.ridepool.routes import Roads, Routes, drive
from dmfg_rllib.ridepool.settings import RidePoolSettings

MAX_BATCH_REQUESTS = 20_000


class Day:
    """One day, or `batches` batches of it from `start` seconds after midnight.

        while not day.done:
            options = day.options()
            day.assign(options, scores_of(options))
        log = day.log()

    The batch at time t holds the requests made after the batch before it, up to and including t.
    The fleet starts empty, on random nodes. The seed and the scores decide everything.
    """

    def __init__(
        self,
        city: City,
        settings: RidePoolSettings,
        day: date,
        seed: int = 0,
        start: int = 0,
        batches: int | None = None,
    ) -> None:
        if not 0 <= start < DAY_SECONDS:
            raise InputError(f"A day cannot start {start} seconds after midnight.")
        if batches is not None and batches < 1:
            raise InputError(f"A day needs at least one batch, not {batches}.")
        self.city, self.settings = city, settings
        step = settings.batch_seconds
        self._times = np.arange(start, DAY_SECONDS + step, step)[:batches]
        self.batches, self.batch = len(self._times), 0

        requests = city.requests(day)
        bounds = np.searchsorted(requests.time, [start - step, *self._times], side="right")
        self.requests = Requests(*(column[bounds[0] : bounds[-1]] for column in requests))
        self._first_request = bounds - bounds[0]
        if (largest := np.diff(bounds).max()) > MAX_BATCH_REQUESTS:
            raise InputError(
                f"One batch of {day} has {largest:,} requests, and the limit is "
                f"{MAX_BATCH_REQUESTS:,}. Lower batch_seconds, or check the trips' times."
            )
        self._rides = _rides(self.requests, city.travel, settings.pickup_limit)

        # Compiled code is specialised on whether an array is writable, and a mapped one is not.
        travel, graph = city.travel.view(), city.streets.graph
        travel.flags.writeable = False
        self._roads = Roads(travel, graph.indptr, graph.indices, graph.data)
        self._rng = np.random.default_rng(seed)
        nodes = self._rng.integers(city.streets.nodes, size=settings.vehicles)
        self.fleet = Routes.parked(nodes, start)
        self._options: Options | None = None
        self._events: list[np.ndarray] = []
        self._drive(self.fleet, np.arange(settings.vehicles), until=start)

    @property
    def done(self) -> bool:
        return self.batch == self.batches

    @property
    def time(self) -> int:
        """When the current batch is matched, in seconds after midnight."""
        return int(self._times[0]) + self.batch * self.settings.batch_seconds

    @property
    def rides(self) -> np.ndarray:
        """The current batch's requests, as `RIDE` records. There are none once the day is done."""
        bounds = self._first_request[self.batch : self.batch + 2]
        return self._rides[bounds[0] : bounds[-1]]

    @cached_property
    def districts(self) -> Districts:
        return Districts(self.city.streets, self.settings.districts, self.settings.nearby_districts)

    def options(self) -> Options:
        if self.done:
            raise RuntimeError("The day is over.")
        if self._options is None:
            self._options = generate_options(
                self.fleet,
                self.rides,
                self._roads.travel,
                self.settings.capacity,
                self.settings.nearest_vehicles,
                self.settings.bundle_tries,
            )
        return self._options

    def mean_field(self) -> np.ndarray:
        """[vehicles, 2, nearby_districts]: this batch's requests, then the free seats.

        Both are counts. A seat is free if it is neither taken nor promised, and a vehicle's own
        seats are left out of its mean field.
        """
        districts, nodes = self.districts, self.fleet.places["node"]
        # A rider aboard has one stop ahead, and one who waits has two.
        riders = (self.fleet.stop_counts + self.fleet.places["load"]) // 2
        free = np.maximum(self.settings.capacity - riders, 0)
        around = districts.around[districts.of_node[nodes]]
        requests, seats = districts.totals(self.rides["origin"]), districts.totals(nodes, free)
        field = np.stack([requests[around], seats[around]], axis=1).astype(np.float32)
        field[:, 1, 0] -= free
        return field

    def assign(self, options: Options, scores: np.ndarray) -> np.ndarray:
        """Match for the highest total score and drive on. Returns each vehicle's chosen row."""
        if options is not self._options:
            raise ValueError("These are not the options of the current batch.")
        chosen = self.match(scores)
        self.follow(chosen)
        return chosen

    def match(self, scores: np.ndarray) -> np.ndarray:
        return match(self.options(), scores, self.settings.matching_gap)

    def follow(self, chosen: np.ndarray) -> None:
        """Give each vehicle its row of a matching, and drive on to the next batch."""
        options = self.options()
        self._log_acceptances(options, chosen)
        self._drive(options.routes, chosen, self.time + self.settings.batch_seconds, rebalance=True)
        self.batch, self._options = self.batch + 1, None

    def log(self) -> DayLog:
        """The events so far, and those of finishing every route with no further requests."""
        vehicles = self.settings.vehicles
        finish = int(self.fleet.stops["arrival"].max())
        last = drive(self.fleet, np.arange(vehicles), np.full(vehicles, -1), finish, self._roads)[1]
        events = np.concatenate([*self._events, last])
        made = Requests(*(column[: self._first_request[self.batch]] for column in self.requests))
        return DayLog(self.city, self.settings, made, events, int(self._times[0]), self.time)

    def _log_acceptances(self, options: Options, chosen: np.ndarray) -> None:
        first = self._first_request[self.batch]
        accepted = [
            (self.time, options.vehicle[row], EventType.ACCEPT, first + ride, -1)
            for row in chosen[options.accepted[chosen] > 0]
            for ride in options.rides_of(row)
        ]
        self._events.append(np.array(accepted, EVENT))

    def _drive(
        self, routes: Routes, chosen: np.ndarray, until: int, rebalance: bool = False
    ) -> None:
        goals = np.full(len(chosen), -1)
        idle = routes.stop_counts[chosen] == 0
        if rebalance and idle.any():
            since = np.searchsorted(self.requests.time, self.time - RECENT_SECONDS)
            recent = self.requests.origin[since : self._first_request[self.batch + 1]]
            if len(recent):
                nodes = self.fleet.places["node"][idle]
                goals[idle] = rebalancing_goals(nodes, recent, self._roads.travel, self._rng)
        self.fleet, events = drive(routes, chosen, goals, until, self._roads)
        self._events.append(events)


def _rides(requests: Requests, travel: np.ndarray, pickup_limit: int) -> np.ndarray:
    rides = np.empty(len(requests.time), RIDE)
    rides["request"] = np.arange(len(rides))
    rides["origin"], rides["destination"] = requests.origin, requests.destination
    rides["direct"] = travel[requests.origin, requests.destination]
    rides["pickup_by"] = requests.time + pickup_limit
    rides["dropoff_by"] = requests.time + rides["direct"] + 2 * pickup_limit
    return rides
