"""`dmfg submit`."""

import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from dmfg_rllib.cli.study import study
from dmfg_rllib.cli.train import train
from dmfg_rllib.cli.tune import tune
from dmfg_rllib.errors import InputError, unknown

if TYPE_CHECKING:
    from dmfg_rllib.launch.shipping import Command

# EX_TEMPFAIL. No job exits with it, so a script cannot take a lost connection for a failed job.
_OUTCOME_UNKNOWN = 75
_COMMANDS: dict[str, Callable[..., None]] = {"train": train, "study": study, "tune": tune}


def parse(name: str, *words: str) -> "Command":
    """With that command's own parser, so that what it would refuse never becomes a job."""
    from dmfg_rllib.launch.shipping import Command

    if name not in _COMMANDS:
        raise unknown("command to submit", name, _COMMANDS)
    app = typer.Typer(add_completion=False)
    app.command()(_COMMANDS[name])
    parser = typer.main.get_command(app)
    given = parser.make_context(f"dmfg {name}", list(words)).params
    if (out := given.pop("out")) is None:
        raise InputError(
            "A job needs --out: a path that all nodes share, or a storage URI. The job's own "
            "directory is temporary, and results there would vanish with it."
        )
    source, assignments = given.pop(str(parser.params[0].name)), given.pop("assignments", ())
    options = [
        each.opts[0] if value is True else f"{each.opts[0]}={value}"
        for each in parser.params
        if (value := given.get(str(each.name))) is not None and value is not False
    ]
    return Command(name, str(source), out, assignments or (), options)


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
        shipment = pack(parse(*command), include or [], Path(staging))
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
