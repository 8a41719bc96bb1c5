"""A picture of any built-in game as it stands: its board, or how its agents spread over states."""

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from dmfg_rllib.envs.array_game import ArrayGame, Step
from dmfg_rllib.envs.grid.games import GridGames
from dmfg_rllib.envs.grid.painter import INK, PAPER, PLAYERS, Painter

_WIDTH, _BARS, _LINE = 640, 160, 24


def picture(games: ArrayGame, step: Step) -> Image.Image:
    """Of the first game."""
    if not isinstance(games, GridGames):
        return _shares_of_states(games)
    seating = np.zeros(len(games.spec.agents), int)
    for number, seats in enumerate(games.spec.teams.values()):
        seating[seats] = number
    # No actions have been chosen yet, so no attack is drawn.
    return Painter(games, list(games.spec.teams), seating).paint(step, np.zeros_like(seating))


def _shares_of_states(games: ArrayGame) -> Image.Image:
    """A bar for each state, in a chart for each kind. A full bar holds all of its agents."""
    assert games.states is not None
    kinds, kind_of = games.spec.kinds, np.array(games.spec.kind_of)
    image = Image.new("RGB", (_WIDTH, (_LINE + _BARS) * len(kinds)), PAPER)
    draw, font = ImageDraw.Draw(image), ImageFont.load_default(15)
    for number, kind in enumerate(kinds):
        top, states = (_LINE + _BARS) * number, games.states[0, kind_of == number]
        draw.text((8, top + 4), f"{kind.name}: agents by state, step {games.age[0]}", INK, font)
        width, floor = _WIDTH / kind.signals, top + _LINE + _BARS - 1
        for state, count in zip(*np.unique(states, return_counts=True), strict=True):
            left, height = state * width, count / len(states) * (_BARS - 1)
            bar = (left, floor - height, left + 0.9 * width, floor)
            draw.rectangle(bar, PLAYERS[number % len(PLAYERS)])
    return image
