"""`dmfg submit`."""

import sys
import tempfile
from pathlib import Path
from typing import Annotated

import typer

from dmfg_rllib.errors import InputError


def submit(
    command: Annotated[
        list[str], typer.Argument(help="After --: a train, study or tune command, with --out.")
    ],
    address: Annotated[str, typer.Option(help="The cluster's dashboard: http://HOST:8265.")],
    detach: Annotated[
        bool, typer.Option("--detach", help="Print the job's ID and return.")
    ] = False,
    include: Annotated[
        list[Path] | None, typer.Option(help="A file or folder here that your game reads.")
    ] = None,
) -> None:
    """Run a command on a Ray cluster, show its log, and exit with its status."""
    from dmfg_rllib.rllib.jobs import Jobs
    from dmfg_rllib.runs.shipping import pack

    with tempfile.TemporaryDirectory() as staging:
        shipment = pack(command, include or [], Path(staging))
        jobs, settings = Jobs(address), shipment.settings
        asked = [settings.get(key) for key in ("runners", "shards")]
        needed = sum(each for each in asked if isinstance(each, int))
        if not settings.get("cluster_wait_seconds") and needed > (cpus := jobs.cpus()):
            raise InputError(
                f"{needed} CPUs are needed for runners and shards, and the cluster has {cpus:g}."
            )
        if shipment.marker:
            shipment.marker.touch()
        job = jobs.submit(shipment.arguments, Path(staging), shipment.variables)

    later = f"See it with `ray job logs -f {job}`, or stop it with `ray job stop {job}`."
    print(f"Submitted {job} to {jobs.address}. {later}", file=sys.stderr)
    if detach:
        print(job)
        return
    try:
        status, outcome = jobs.follow(job)
    except (KeyboardInterrupt, OSError) as error:
        print(f"No longer following the job, which may still be running. {later}", file=sys.stderr)
        raise typer.Exit(130 if isinstance(error, KeyboardInterrupt) else 1) from None
    if shipment.marker:
        shipment.marker.unlink(missing_ok=True)
    print(f"The job {outcome}.", file=sys.stderr)
    raise typer.Exit(status)
