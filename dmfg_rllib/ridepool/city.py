"""A city (streets and days of requests), and the folder that stores one."""

import json
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from datetime import date
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from dmfg_rllib.errors import InputError, unknown
from dmfg_rllib.ridepool.streets import TRAVEL_DTYPE, Streets

DAY_SECONDS = 86_400
FORMAT_VERSION = 1


class Requests(NamedTuple):
    """One day's requests in order of time, as int32. A request's number is its position here."""

    time: np.ndarray  # seconds after midnight
    origin: np.ndarray
    destination: np.ndarray

    @classmethod
    def in_order(cls, time: np.ndarray, origin: np.ndarray, destination: np.ndarray) -> "Requests":
        # Ties are ordered too, so that a day does not depend on the order of a file's rows.
        order = np.lexsort((destination, origin, time))
        return cls(*(column[order].astype(np.int32) for column in (time, origin, destination)))


@dataclass(frozen=True, eq=False)
class City:
    name: str
    streets: Streets
    travel: np.ndarray  # [from, to] seconds on the quickest path
    days: Mapping[date, int]  # the number of requests on each day
    read_day: Callable[[date], Requests]
    synthetic: bool = False

    def require_days(self, days: Iterable[date]) -> None:
        for day in days:
            if day not in self.days:
                raise unknown(f"day in {self.name}", day, sorted(self.days))

    def overlaps(self, other: "City") -> bool:
        """Whether the two maps share ground, as two imports of one place do."""
        mine, theirs = (np.array([each.streets.lat, each.streets.lon]) for each in (self, other))
        return bool(((mine.min(1) <= theirs.max(1)) & (theirs.min(1) <= mine.max(1))).all())

    def requests(self, day: date) -> Requests:
        self.require_days([day])
        return self.read_day(day)


def write_streets(folder: Path, streets: Streets, node_ids: np.ndarray) -> None:
    nodes = {"id": node_ids, "lat": streets.lat, "lon": streets.lon}
    edges = {"source": streets.source, "target": streets.target, "seconds": streets.seconds}
    pq.write_table(pa.table(nodes), folder / "nodes.parquet")
    pq.write_table(pa.table(edges), folder / "edges.parquet")
    with (folder / "travel.npy").open("wb") as file:
        shape, descr = (streets.nodes, streets.nodes), np.dtype(TRAVEL_DTYPE).str
        header = {"descr": descr, "fortran_order": False, "shape": shape}
        np.lib.format.write_array_header_1_0(file, header)
        file.writelines(rows.tobytes() for rows in streets.travel_rows())


def write_days(folder: Path, days: Iterable[tuple[date, Requests]]) -> dict[str, int]:
    """Returns the number of requests on each day, which the manifest lists as `days`."""
    (folder / "requests").mkdir()
    counts = {}
    for day, requests in days:
        pq.write_table(pa.table(requests._asdict()), _day_file(folder, day))
        counts[day.isoformat()] = len(requests.time)
    return counts


def write_manifest(folder: Path, facts: Mapping[str, Any]) -> None:
    text = json.dumps({"format": FORMAT_VERSION, **facts}, indent=2)
    (folder / "city.json").write_text(text + "\n", encoding="utf-8")


def read_city(folder: Path) -> City:
    if not (folder / "city.json").is_file():
        raise InputError(f"{folder} is not a city folder. `dmfg city import` writes one.")
    try:
        manifest = json.loads((folder / "city.json").read_text(encoding="utf-8"))
        if manifest["format"] != FORMAT_VERSION:
            raise ValueError(f"it has format {manifest['format']}, not {FORMAT_VERSION}")
        days = {date.fromisoformat(day): count for day, count in manifest["days"].items()}
        streets = Streets(
            *_read_columns(folder / "nodes.parquet", "lat", "lon"),
            *_read_columns(folder / "edges.parquet", "source", "target", "seconds"),
        )
        # Mapped, so that all the processes on a machine share one copy.
        travel = np.asarray(np.load(folder / "travel.npy", mmap_mode="r", allow_pickle=False))
        if travel.shape != streets.graph.shape or travel.dtype != TRAVEL_DTYPE:
            raise ValueError("travel.npy does not fit the nodes")
    except (OSError, EOFError, ValueError, KeyError, TypeError) as error:
        raise _unreadable(folder, error) from error
    read_day = partial(_read_day, folder.resolve(), streets.nodes)
    return City(folder.resolve().name, streets, travel, days, read_day)


def files_of(folder: Path, days: Iterable[date]) -> list[Path]:
    """Those that decide what happens on `days`. The travel times follow from the edges."""
    streets = [folder / "nodes.parquet", folder / "edges.parquet"]
    return streets + [_day_file(folder, day) for day in days]


def _read_day(folder: Path, nodes: int, day: date) -> Requests:
    try:
        requests = Requests.in_order(*_read_columns(_day_file(folder, day), *Requests._fields))
        # Compiled code does not check its indices.
        for column, limit in zip(requests, (DAY_SECONDS, nodes, nodes), strict=True):
            if ((column < 0) | (column >= limit)).any():
                raise ValueError(f"a request of {day} is out of range")
    except (OSError, ValueError, KeyError) as error:
        raise _unreadable(folder, error) from error
    return requests


def _day_file(folder: Path, day: date) -> Path:
    return folder / "requests" / f"{day.isoformat()}.parquet"


def _read_columns(path: Path, *names: str) -> list[np.ndarray]:
    table = pq.ParquetFile(path).read()
    return [table[name].to_numpy() for name in names]


def _unreadable(folder: Path, error: Exception) -> InputError:
    return InputError(f"Cannot read the city in {folder}: {error}. Import it again.")
