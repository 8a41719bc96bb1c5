"""`dmfg submit`."""

import sys
import tempfile
from pathlib import Path
from typing import Annotated

import typer

from dmfg_rllib.errors import InputError

# EX_TEMPFAIL. No job exits with it, so a script cannot take a lost connection for a failed job.
_OUTCOME_UNKNOWN = 75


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
    from dmfg_rllib.launch.jobs import Job, LostContactError
    from dmfg_rllib.launch.shipping import pack

    with tempfile.TemporaryDirectory() as staging:
        shipment = pack(command, include or [], Path(staging))
        job, settings = Job(address), shipment.settings
        asked = [settings.get(key) for key in ("runners", "shards")]
        needed = sum(each for each in asked if isinstance(each, int))
        if not settings.get("cluster_wait_seconds") and needed > (cpus := job.cluster_cpus()):
            raise InputError(
                f"{needed} CPUs are needed for runners and shards, and the cluster has {cpus:g}."
            )
        files = job.upload(shipment.archive)

    later = f"\n  See it:   {job.command('logs -f')}\n  Stop it:  {job.command('stop')}"
    if shipment.marker:
        shipment.marker.touch()
    try:
        job.submit(shipment.arguments, files, shipment.variables)
        print(f"Submitted {job.id} to {job.address}.{later}", file=sys.stderr)
        if detach:
            print(job.id)
            return
        status, outcome = job.follow()
    except (KeyboardInterrupt, LostContactError) as error:
        lost = isinstance(error, LostContactError)
        if lost:
            print(f"Lost contact with {job.address}: {error}", file=sys.stderr)
        print(f"No longer following the job, which may still be running.{later}", file=sys.stderr)
        raise typer.Exit(_OUTCOME_UNKNOWN if lost else 130) from None
    if shipment.marker:
        shipment.marker.unlink(missing_ok=True)
    print(f"The job {outcome}.", file=sys.stderr)
    raise typer.Exit(status)
