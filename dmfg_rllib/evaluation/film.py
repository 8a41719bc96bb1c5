"""Replays: a grid game drawn step by step, or a game's own film."""

from collections.abc import Iterator, Sequence
from contextlib import closing

from PIL import Image

from dmfg_rllib.agents.extensions import FilmsItself
from dmfg_rllib.envs.grid.painter import FRAMES_PER_SECOND, Painter
from dmfg_rllib.envs.grid.rules import GridSettings
from dmfg_rllib.envs.settings import GameSettings
from dmfg_rllib.errors import InputError
from dmfg_rllib.evaluation.matches import course, seating_for, seeds_for
from dmfg_rllib.evaluation.players import Contender
from dmfg_rllib.randomness import stream

# A longer game shows every second step, or every third, and so on.
_MOST_FRAMES = 1000


def can_film(game: GameSettings) -> bool:
    return isinstance(game, GridSettings | FilmsItself)


def film(game: GameSettings, contenders: Sequence[Contender], seed: int) -> Iterator[Image.Image]:
    """A contender who is alone takes every seat."""
    first, *others = contenders
    if isinstance(game, GridSettings):
        both_sides = game.spec.contest == "teams" and not others
        return _frames(game, [first, first] if both_sides else contenders, seed)
    if not isinstance(game, FilmsItself):
        raise InputError(f"Replays show the grid games and ride-pool, and this is {game.label}.")
    if others or not first.population:
        raise InputError(f"A replay of {game.label} shows one run, with no opponent.")
    return game.film(first.population, seed)


def _frames(
    game: GridSettings, contenders: Sequence[Contender], seed: int
) -> Iterator[Image.Image]:
    """The first game of a match. The last picture stays for two seconds."""
    seating, every = seating_for(game.spec, len(contenders), 1), -(-game.max_steps // _MOST_FRAMES)
    with closing(game.build(1)) as games:
        painter = Painter(games, [each.name for each in contenders], seating[0])
        seeds, rng = seeds_for(seed, len(contenders), 1), stream(seed, "replay")
        for step, actions in course(games, contenders, seating, seeds, rng):
            if step.ended[0]:
                yield from [painter.paint(step, actions[0])] * 2 * FRAMES_PER_SECOND
            elif games.age[0] % every == 0:
                yield painter.paint(step, actions[0])
