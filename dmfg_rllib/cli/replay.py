"""`dmfg replay`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from dmfg_rllib.cli.options import Assignments, MatchSeed, Run, Trust


def replay(
    run: Run,
    out: Annotated[Path, typer.Option(help="A new .gif or .mp4 file.")],
    opponent: Annotated[
        str | None, typer.Argument(help="As for evaluate. Without one, the run takes every seat.")
    ] = None,
    seed: MatchSeed = 0,
    assignments: Assignments = None,
    trust: Trust = False,
) -> None:
    """Film one game of a run."""
    from dmfg_rllib.config.yaml_input import read_assignments
    from dmfg_rllib.evaluation.film import FRAMES_PER_SECOND, film
    from dmfg_rllib.evaluation.players import open_match
    from dmfg_rllib.video import write_video

    changes = read_assignments(assignments or [])
    game, contenders = open_match(run, [opponent] if opponent else [], changes, trust)
    write_video(film(game, contenders, seed), out, FRAMES_PER_SECOND)
    print(f"Wrote {out}", file=sys.stderr)
