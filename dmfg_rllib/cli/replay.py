"""`dmfg replay`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from dmfg_rllib.cli.options import Assignments, MatchSeed, Run, Trust
from dmfg_rllib.errors import InputError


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
    from dmfg_rllib.analysis.players import open_match
    from dmfg_rllib.analysis.replay import FRAMES_PER_SECOND, frames
    from dmfg_rllib.games.grid.rules import GridSettings
    from dmfg_rllib.learning.extensions import FilmsItself
    from dmfg_rllib.runs.yaml_input import read_assignments
    from dmfg_rllib.video import write_video

    changes = read_assignments(assignments or [])
    game, contenders = open_match(run, [opponent] if opponent else [], changes, trust)
    if isinstance(game, GridSettings):
        sides = 2 if game.spec.contest == "teams" and not opponent else 1
        pictures = frames(game, contenders * sides, seed)
    elif not isinstance(game, FilmsItself):
        raise InputError(f"Replays show the grid games and ride-pool, and this is {game.label}.")
    elif opponent or not contenders[0].population:
        raise InputError(f"A replay of {game.label} shows one run, with no opponent.")
    else:
        pictures = game.film(contenders[0].population, seed)
    write_video(pictures, out, FRAMES_PER_SECOND)
    print(f"Wrote {out}", file=sys.stderr)
