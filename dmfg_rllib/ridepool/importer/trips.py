"""Reads trip files into days of requests, and accounts for every row."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from datetime import date, timedelta
from pathlib import Path

import numpy as np

from dmfg_rllib.errors import InputError
from dmfg_rllib.ridepool.city import DAY_SECONDS, Requests
from dmfg_rllib.ridepool.importer.cells import numbers, shown
from dmfg_rllib.ridepool.importer.columns import TRIPS, ZONE_TRIPS
from dmfg_rllib.ridepool.importer.places import NO_COORDINATES, OFF_THE_MAP, Places
from dmfg_rllib.ridepool.importer.tables import Batch, Table
from dmfg_rllib.ridepool.importer.times import EPOCH, DateOrder, TimeReader

REASONS = ("malformed_row", "bad_time", "no_coordinates", "off_the_map", "same_node")
MAX_ROWS = 250_000_000


def open_trips(path: Path, mapping: Mapping[str, str], have_zones: bool) -> Table:
    table = Table(path, [TRIPS, ZONE_TRIPS], mapping)
    if "pickup_zone" in table.header.positions and not have_zones:
        raise InputError(
            f"{path} has zone IDs instead of coordinates. "
            "Add --zones with a table of each zone's ID, lat and lon."
        )
    return table


class Trips:
    """Collects the usable rows of any number of files, in 12 bytes each."""

    def __init__(self, places: Places, date_order: DateOrder | None, time_zone: str | None) -> None:
        self._places, self._date_order, self._time_zone = places, date_order, time_zone
        self._by_day: defaultdict[int, list[np.ndarray]] = defaultdict(list)
        self.rows = 0
        self.dropped = dict.fromkeys(REASONS, 0)  # a row counts under the first that applies
        self.examples: dict[str, str] = {}  # the first row dropped for each reason

    @property
    def kept(self) -> int:
        return self.rows - sum(self.dropped.values())

    def read(self, table: Table) -> None:
        def malformed(lines: int, why: str) -> None:
            self.rows += lines
            self._drop("malformed_row", lines, f"{table.path.name}: {why}")

        times = TimeReader(table, "pickup_time", self._date_order, self._time_zone)
        timed = after_midnight = 0
        for batch in table.batches(malformed):
            self.rows += len(batch["pickup_time"])
            if self.rows > MAX_ROWS:
                raise InputError(f"The trip files have more than {MAX_ROWS:,} rows, the limit.")
            seconds = times.seconds(batch["pickup_time"])
            timed += int(np.isfinite(seconds).sum())
            after_midnight += int((seconds % DAY_SECONDS > 0).sum())
            self._add(batch, seconds, table.path)
        if timed > 100 and not after_midnight:
            raise InputError(f"The pickup times in {table.path} have no time of day.")

    def days(self, seed: int) -> Iterator[tuple[date, Requests]]:
        """Hand over each day. Zones become nodes only now, so the order of rows has no effect."""
        for number in sorted(self._by_day):
            day = EPOCH.date() + timedelta(days=number)
            time, *ends = Requests.in_order(*np.concatenate(self._by_day.pop(number), axis=1))
            rng = np.random.default_rng([seed, number])
            origin, destination = (self._places.draw_nodes(places, rng) for places in ends)
            moves = origin != destination
            self.dropped["same_node"] += int((~moves).sum())
            if moves.any():
                yield day, Requests.in_order(time[moves], origin[moves], destination[moves])

    def _add(self, batch: Batch, seconds: np.ndarray, path: Path) -> None:
        origin, destination = (self._end(batch, end) for end in ("pickup", "dropoff"))
        worst = np.minimum(origin, destination)
        faults = {
            "bad_time": np.isnan(seconds),
            "no_coordinates": worst == NO_COORDINATES,
            "off_the_map": worst == OFF_THE_MAP,
        }
        usable = np.ones(len(seconds), bool)
        for reason, faulty in faults.items():
            if len(rows := np.flatnonzero(usable & faulty)):
                cells = ", ".join(f"{role} {shown(batch[role], rows[0])}" for role in batch)
                self._drop(reason, len(rows), f"{path.name}: {cells}")
                usable[rows] = False
        day, time = np.divmod(seconds[usable].astype(np.int64), DAY_SECONDS)
        order = np.argsort(day, kind="stable")
        trips = np.stack([time, origin[usable], destination[usable]], dtype=np.int32)[:, order]
        day_numbers, first = np.unique(day[order], return_index=True)
        for number, part in zip(day_numbers, np.split(trips, first, axis=1)[1:], strict=True):
            self._by_day[int(number)].append(part)

    def _end(self, batch: Batch, end: str) -> np.ndarray:
        if f"{end}_zone" in batch:
            return self._places.of_zones(batch[f"{end}_zone"])
        return self._places.of_coordinates(
            numbers(batch[f"{end}_lat"]), numbers(batch[f"{end}_lon"])
        )

    def _drop(self, reason: str, count: int, example: str) -> None:
        self.dropped[reason] += count
        self.examples.setdefault(reason, example)
