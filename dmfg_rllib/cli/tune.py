"""`dmfg tune`."""

import shlex
import sys
from pathlib import Path
from typing import Annotated

import typer

from dmfg_rllib.cli.hints import tensorboard_command


def tune(
    file: Annotated[
        Path, typer.Argument(help="Settings, with a `tune:` section; see docs/tuning.md.")
    ],
    out: Annotated[
        str, typer.Option(help="A folder or storage URI. The same search continues there.")
    ],
) -> None:
    """Search for good settings with Ray Tune, and write the best to best.yaml."""
    from dmfg_rllib.launch.search import read_search
    from dmfg_rllib.storage import Folder

    search = read_search(file)

    from dmfg_rllib.launch.tuning import BEST, run_search

    score, chosen = run_search(search, Folder.at(out))
    lines = [
        f"The best trial has {search.tune.metric} {score:.4g}, with:",
        *(f"  {key}: {value}" for key, value in chosen.items()),
        f"Train with it:  dmfg train {shlex.quote(str(Folder.at(out) / BEST))}",
        f"Compare trials: {tensorboard_command(out)}",
    ]
    print("\n".join(lines), file=sys.stderr)
