"""`dmfg report`."""

import sys
from typing import Annotated

import typer

from dmfg_rllib.cli.options import Trust


def report(
    folder: Annotated[str, typer.Argument(help="A study or a single run, or its storage URI.")],
    out: Annotated[
        str | None, typer.Option(help="Where the report goes. Default: FOLDER/report.")
    ] = None,
    trust: Trust = False,
) -> None:
    """Write one HTML page on a study or a run, with CSV tables and figures."""
    from dmfg_rllib.storage import Folder
    from dmfg_rllib.studies.report import write_report

    source = Folder.at(folder)
    page = write_report(source, Folder.at(out) if out else source / "report", trust)
    print(f"Wrote {page}", file=sys.stderr)
