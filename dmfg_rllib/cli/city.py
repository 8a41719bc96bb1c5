"""`dmfg city`: cities for the ride-pool game."""

import json
import sys
from enum import StrEnum
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

app = typer.Typer(help="Prepare a city for the ride-pool game.", no_args_is_help=True)


class DateOrder(StrEnum):
    DMY = "dmy"
    MDY = "mdy"


@app.command("import")
def import_command(
    trip_files: Annotated[
        list[Path], typer.Argument(help="Trips as CSV or Parquet, such as New York TLC files.")
    ],
    out: Annotated[Path, typer.Option(help="The city folder to create.")],
    nodes: Annotated[Path | None, typer.Option(help="A table of node, lat, lon.")] = None,
    edges: Annotated[
        Path | None,
        typer.Option(help="A table of one-way streets: source, target, travel_time in seconds."),
    ] = None,
    graphml: Annotated[
        Path | None, typer.Option(help="An OSMnx graph with travel times, instead of the tables.")
    ] = None,
    zones: Annotated[
        Path | None, typer.Option(help="A table of LocationID, lat, lon, for trips between zones.")
    ] = None,
    column: Annotated[
        list[str] | None,
        typer.Option(metavar="ROLE=NAME", help="Name a column, as in pickup_time=Start."),
    ] = None,
    date_order: Annotated[
        DateOrder | None, typer.Option(help="How to read a date such as 01/02/2016.")
    ] = None,
    time_zone: Annotated[
        str | None, typer.Option(help="The city's zone, for Unix times and times with an offset.")
    ] = None,
    max_metres: Annotated[
        float, typer.Option(help="A point further than this from every node is off the map.")
    ] = 400.0,
    seed: Annotated[int, typer.Option(min=0, help="Seeds the choice of a node in a zone.")] = 0,
    as_json: Annotated[bool, typer.Option("--json", help="Print the report as JSON.")] = False,
) -> None:
    """Turn a street network and trip files into a city folder."""
    from dmfg_rllib.ridepool.importer.columns import parse_mapping
    from dmfg_rllib.ridepool.importer.pipeline import Sources, import_city

    sources = Sources(
        trips=trip_files,
        nodes=nodes,
        edges=edges,
        graphml=graphml,
        zones=zones,
        columns=parse_mapping(column or []),
        date_order=date_order.value if date_order else None,
        time_zone=time_zone,
        max_metres=max_metres,
        seed=seed,
    )
    report = import_city(sources, out, progress=partial(print, file=sys.stderr))
    if as_json:
        print(json.dumps(report))
        return
    days = list(report["days"])
    span = f"{len(days)} days from {days[0]} to {days[-1]}" if len(days) > 1 else days[0]
    print(f"Kept {report['kept']:,} of {report['rows']:,} trips, on {span}.")
    print(f"Use them with: dmfg train ride-pool --set game.city={out}")
