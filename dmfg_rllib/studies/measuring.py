"""The execution phase of a study. Each function gives the contents of one result file."""

import io
import itertools
import math
import platform
from collections import defaultdict
from importlib.metadata import version
from typing import NamedTuple

import numpy as np

from dmfg_rllib import __version__
from dmfg_rllib.agents.forecast import GUESSES
from dmfg_rllib.envs.settings import GameSettings
from dmfg_rllib.evaluation import film as filming
from dmfg_rllib.evaluation import matches
from dmfg_rllib.evaluation.execution import judge
from dmfg_rllib.evaluation.players import Contender, find_contender, run_as_contender
from dmfg_rllib.evaluation.traits import traits_of
from dmfg_rllib.runs.board import read_team_curves
from dmfg_rllib.runs.checkpoint import Checkpoint
from dmfg_rllib.storage import Folder
from dmfg_rllib.studies.record import Inspection, Meeting
from dmfg_rllib.video import write_gif

_CURVES = ("reward", *GUESSES)
_LIBRARIES = ("torch", "numpy", "numba", "ray", "magent2")
# A replay lies inside the page, which should stay small enough to send.
_MOST_FRAMES = 150


class Participant(NamedTuple):
    name: str
    run: Folder | None  # None for an opponent, whose name says who it is

    def joining(self, game: GameSettings) -> Contender:
        if self.run is None:
            return find_contender(self.name, game)
        # Whoever made the schedule has checked that the run names no code but the user's own.
        return run_as_contender(self.name, Checkpoint.open(self.run), game, trust=True)


def inspect(game: GameSettings, players: list[Participant], seed: int) -> bytes:
    [player] = players
    run = player.run or Folder.at(player.name)
    contender, manifest = player.joining(game), Checkpoint.open(run).manifest
    assert contender.population
    measures = judge(game.as_played_by(manifest.settings.game), contender, seed)
    found = manifest.progress.model_dump(include={"games", "agent_steps", "train_seconds"})
    found |= measures | traits_of(game, contender.population, seed)
    by_team = read_team_curves(run, game.spec.teams)
    curves = {name: _over_teams(by_team, name, game) for name in _CURVES}
    libraries = {name: version(name) for name in _LIBRARIES}
    inspection = Inspection(
        numbers={
            key: value
            for key, value in found.items()
            if isinstance(value, int | float) and math.isfinite(value)
        },
        profiles={key: value for key, value in measures.items() if "_by_" in key},
        curves={name: curve for name, curve in curves.items() if curve},
        versions={"dmfg-rllib": __version__, "python": platform.python_version(), **libraries},
    )
    return inspection.model_dump_json().encode()


def _over_teams(
    curves: dict[str, list[tuple[int, float]]], name: str, game: GameSettings
) -> list[tuple[float, float]]:
    """The mean over agents, at each step that has a value."""
    points = defaultdict(list)
    for team, seats in game.spec.teams.items():
        for step, value in curves.get(f"{team}/{name}", []):
            points[step].append((value, len(seats)))
    return [
        (step, float(np.average([v for v, _ in values], weights=[w for _, w in values])))
        for step, values in sorted(points.items())
    ]


def meet(game: GameSettings, players: list[Participant], seed: int, games: int) -> bytes:
    outcome = matches.play(game, [player.joining(game) for player in players], games, seed)
    lists = [{k: v.tolist() for k, v in each._asdict().items()} for each in outcome.standings()]
    return Meeting(standings=lists).model_dump_json().encode()


def film(game: GameSettings, players: list[Participant], seed: int) -> bytes:
    frames = filming.film(game, [player.joining(game) for player in players], seed)
    file = io.BytesIO()
    write_gif(next(frames), itertools.islice(frames, _MOST_FRAMES), file, filming.FRAMES_PER_SECOND)
    return file.getvalue()
