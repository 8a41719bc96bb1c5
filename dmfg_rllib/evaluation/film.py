"""Replays: a game painted step by step, or a game's own film."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from typing import Any

from PIL import Image

from dmfg_rllib.agents.extensions import FilmsItself
from dmfg_rllib.envs.pictures import FRAMES_PER_SECOND, Painted
from dmfg_rllib.envs.settings import GameSettings
from dmfg_rllib.errors import InputError
from dmfg_rllib.evaluation.matches import course, seating_for, seeds_for
from dmfg_rllib.evaluation.players import Contender
from dmfg_rllib.randomness import stream

# A longer game shows every second step, or every third, and so on.
_MOST_FRAMES = 1000


def can_film(game: GameSettings) -> bool:
    return isinstance(game, Painted | FilmsItself)


def film(game: GameSettings, contenders: Sequence[Contender], seed: int) -> Iterator[Image.Image]:
    """A contender who is alone takes every seat."""
    first, *others = contenders
    if isinstance(game, Painted):
        both_sides = game.spec.contest == "teams" and not others
        return _frames(game, [first, first] if both_sides else contenders, seed)
    if not isinstance(game, FilmsItself):
        raise InputError(f"Replays show games that can be drawn, and {game.label} has no painter.")
    if others or not first.population:
        raise InputError(f"A replay of {game.label} shows one run, with no opponent.")
    return game.film(first.population, seed)


def _frames(game: Any, contenders: Sequence[Contender], seed: int) -> Iterator[Image.Image]:
    """The first game of a match. The last picture stays for two seconds."""
    seating = seating_for(game.spec, len(contenders), 1)
    with closing(game.build(1)) as games:
        every = -(-(games.max_steps or 1) // _MOST_FRAMES)
        paint = game.painter(games, [each.name for each in contenders], seating[0])
        seeds, rng = seeds_for(seed, len(contenders), 1), stream(seed, "replay")
        for step, actions in course(games, contenders, seating, seeds, rng):
            if step.ended[0]:
                yield from [paint(step, actions[0])] * 2 * FRAMES_PER_SECOND
            elif games.age[0] % every == 0:
                yield paint(step, actions[0])
