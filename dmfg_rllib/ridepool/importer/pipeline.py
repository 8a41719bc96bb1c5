"""`dmfg city import`, from the files to the finished folder."""

import shutil
import tempfile
import zoneinfo
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from dmfg_rllib.errors import InputError
from dmfg_rllib.ridepool.city import write_days, write_manifest, write_streets
from dmfg_rllib.ridepool.importer.network import Network, read_graphml, read_tables
from dmfg_rllib.ridepool.importer.places import Places
from dmfg_rllib.ridepool.importer.times import DateOrder
from dmfg_rllib.ridepool.importer.trips import Trips, open_trips


@dataclass(frozen=True)
class Sources:
    """What to import. `dmfg city import --help` describes each field."""

    trips: Sequence[Path]
    nodes: Path | None = None
    edges: Path | None = None
    graphml: Path | None = None
    zones: Path | None = None
    columns: Mapping[str, str] = field(default_factory=dict)
    date_order: DateOrder | None = None
    time_zone: str | None = None
    max_metres: float = 400.0
    seed: int = 0


def import_city(
    sources: Sources, out: Path, progress: Callable[[str], None] = lambda message: None
) -> dict[str, Any]:
    """Write the city folder `out`, whole or not at all, and report what became of the rows."""
    _check(sources)
    tables = [open_trips(path, sources.columns, bool(sources.zones)) for path in sources.trips]
    with _new_folder(out) as folder:
        network = _read_network(sources)
        streets = network.streets
        if network.nodes_left_out:
            progress(f"Left out {network.nodes_left_out:,} nodes that are cut off from the rest.")
        _require_space(folder, streets.travel_bytes)
        places = Places(streets, sources.zones, sources.columns, sources.max_metres)
        trips = Trips(places, sources.date_order, sources.time_zone)
        for table in tables:
            progress(f"Reading {table.path}")
            trips.read(table)
        days = write_days(folder, trips.days(sources.seed))
        drops = [
            f"{count:,} dropped as {reason}"
            + (f", first in {trips.examples[reason]}" if reason in trips.examples else "")
            for reason, count in trips.dropped.items()
            if count
        ]
        if not trips.kept:
            raise InputError(
                "\n  ".join([f"None of the {trips.rows} rows is a usable trip.", *drops])
            )
        for line in drops:
            progress(line)
        progress(f"Finding the quickest paths between {streets.nodes:,} nodes")
        write_streets(folder, streets, network.node_ids)
        report = {
            "rows": trips.rows,
            "kept": trips.kept,
            "dropped": trips.dropped,
            "nodes": streets.nodes,
            "edges": len(streets.source),
            "nodes_left_out": network.nodes_left_out,
            "days": days,
        }
        how = {
            "trip_files": [path.name for path in sources.trips],
            "columns": dict(sources.columns),
            "date_order": sources.date_order,
            "time_zone": sources.time_zone,
            "max_metres": sources.max_metres,
            "seed": sources.seed,
        }
        write_manifest(folder, how | report)
    return report


def _check(sources: Sources) -> None:
    seen = set()
    for path in sources.trips:
        if path.resolve() in seen:
            raise InputError(f"{path} is given twice, which would double its trips.")
        seen.add(path.resolve())
    if not 0 < sources.max_metres <= 50_000:
        raise InputError("--max-metres must be above 0 and at most 50000.")
    if sources.time_zone is not None and sources.time_zone not in zoneinfo.available_timezones():
        raise InputError(f"Unknown time zone '{sources.time_zone}'. One is America/New_York.")


def _read_network(sources: Sources) -> Network:
    if sources.graphml and not (sources.nodes or sources.edges):
        return read_graphml(sources.graphml, sources.columns)
    if sources.nodes and sources.edges and not sources.graphml:
        return read_tables(sources.nodes, sources.edges, sources.columns)
    raise InputError("Give the streets as --nodes and --edges, or else as --graphml.")


def _require_space(folder: Path, needed: int) -> None:
    if needed > (free := shutil.disk_usage(folder).free):
        raise InputError(
            f"The travel times need {needed >> 20:,} MiB, and the disk has {free >> 20:,}."
        )


@contextmanager
def _new_folder(out: Path) -> Iterator[Path]:
    """A folder beside `out` that takes its name once it is complete."""
    try:
        if out.exists() and (not out.is_dir() or any(out.iterdir())):
            raise InputError(f"{out} already exists. Choose another --out, or remove it first.")
        target = out.resolve()
        target.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".importing-", dir=target.parent) as scratch:
            # A folder of its own, since the temporary one is readable by its owner alone.
            folder = Path(scratch) / "city"
            folder.mkdir()
            yield folder
            folder.rename(target)
    except OSError as error:
        raise InputError(f"Cannot write {out}: {error.strerror or error}.") from error
