"""`dmfg study`."""

import shlex
import sys
from pathlib import Path
from typing import Annotated

import typer

from dmfg_rllib.cli.options import Assignments


def study(
    file: Annotated[
        Path, typer.Argument(help="Settings, with a `study:` section; see docs/studies.md.")
    ],
    out: Annotated[
        str, typer.Option(help="A folder or storage URI. The same study continues there.")
    ],
    seeds: Annotated[
        int | None,
        typer.Option(min=1, help="Only the first so many of the file's seeds."),
    ] = None,
    assignments: Assignments = None,
) -> None:
    """Train algorithms x seeds x settings, and let the runs play each other."""
    from dmfg_rllib.config.yaml_input import read_assignments
    from dmfg_rllib.storage import Folder
    from dmfg_rllib.studies.definition import read_study

    planned = read_study(file, read_assignments(assignments or []), seeds)

    from dmfg_rllib.launch.studying import run_study

    run_study(planned, Folder.at(out))
    print(f"The study is complete. See it with:  dmfg report {shlex.quote(out)}", file=sys.stderr)
