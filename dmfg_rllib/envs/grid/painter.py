"""One step of a grid game as a picture."""

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from dmfg_rllib.envs.array_game import Step
from dmfg_rllib.envs.grid.games import GridGames
from dmfg_rllib.envs.pictures import INK, PAPER, PLAYERS

_SCENERY = {"food": "#3c9d4e", "deer": "#a9865b"}
_WALL, _LOST_HEALTH = "#b9b9b4", "#d9d9d4"
_LINE, _BOARD = 20, 640


class Painter:
    def __init__(self, games: GridGames, names: list[str], seating: np.ndarray) -> None:
        self._games, self._names, self._seating = games, names, seating
        self._cell = max(_BOARD // games.settings.map_size, 1)
        self._top = _LINE * (len(names) + 1) + 8
        self._troop_of = np.repeat(np.arange(len(games.troops)), np.diff(games.bounds))
        self._colours = [_SCENERY.get(games.troops[troop].type, "") for troop in self._troop_of]
        self._colours[games.players] = [PLAYERS[number % len(PLAYERS)] for number in seating]
        self._font = ImageFont.load_default(15)

    def _pixel(self, place: np.ndarray) -> tuple[float, float]:
        x, y = (place + 0.5) * self._cell
        return float(x), float(y) + self._top

    def paint(self, step: Step, actions: np.ndarray) -> Image.Image:
        games, cell = self._games, self._cell
        board = cell * games.settings.map_size
        size = (max(board, _BOARD), self._top + board + _LINE + 8)
        image = Image.new("RGB", (size[0] + size[0] % 2, size[1] + size[1] % 2), PAPER)
        draw = ImageDraw.Draw(image)
        draw.rectangle((0, self._top, board - 1, self._top + board - 1), outline=_WALL, width=cell)
        for x, y in map(self._pixel, games.walls[0]):
            draw.rectangle((x - cell / 2, y - cell / 2, x + cell / 2, y + cell / 2), _WALL)
        health = games.health(0)
        for piece in np.flatnonzero(games.alive[0]):
            kind = games.troops[self._troop_of[piece]].type
            x, y = self._pixel(games.places[0, piece])
            _draw_piece(draw, kind, x, y, 0.38 * cell, self._colours[piece])
            if health[piece] < 0.995:
                left, top, right = x - 0.45 * cell, y + 0.34 * cell, x + 0.45 * cell
                draw.rectangle((left, top, right, y + cell / 2), _LOST_HEALTH)
                draw.rectangle(
                    (left, top, left + health[piece] * (right - left), y + cell / 2), INK
                )
        for seat in np.flatnonzero(step.acting[0]):
            self._draw_attack(draw, games.players.start + seat, actions[seat])
        self._draw_score(draw)
        self._draw_legend(draw, self._top + board + 4)
        return image

    def _draw_attack(self, draw: ImageDraw.ImageDraw, piece: int, action: int) -> None:
        """Attacks land before anyone moves, so they belong to the picture before the step."""
        troop, place = self._games.troops[self._troop_of[piece]], self._games.places[0, piece]
        if action >= len(troop.moves):
            target = self._pixel(place + 0.85 * troop.attacks[action - len(troop.moves)])
            draw.line((*self._pixel(place), *target), INK, max(self._cell // 12, 1))
            draw.circle(target, self._cell / 7, self._colours[piece], INK)

    def _draw_score(self, draw: ImageDraw.ImageDraw) -> None:
        games = self._games
        draw.text((8, 4), f"{games.settings.label}, step {games.age[0]}", INK, self._font)
        for number, name in enumerate(self._names):
            seats = self._seating == number
            line = (
                f"{name if len(name) <= 40 else '...' + name[-37:]}:  "
                f"{games.living[0, seats].sum()} of {seats.sum()} alive,  "
                f"reward {games.returns[0, seats].sum():,.1f}"
            )
            colour = PLAYERS[number % len(PLAYERS)]
            draw.text((8, 4 + _LINE * (number + 1)), line, colour, self._font)

    def _draw_legend(self, draw: ImageDraw.ImageDraw, y: int) -> None:
        x = 8.0
        for kind in dict.fromkeys(troop.type for troop in self._games.troops):
            _draw_piece(draw, kind, x + 7, y + 9, 7, _SCENERY.get(kind, PLAYERS[-1]))
            draw.text((x + 19, y), kind, INK, self._font)
            x += 36 + self._font.getlength(kind)
        draw.text((x, y), "line: attack     bar: hit points, when hurt", INK, self._font)


def _draw_piece(
    draw: ImageDraw.ImageDraw, kind: str, x: float, y: float, radius: float, colour: str
) -> None:
    corners = {"melee": 4, "food": 4, "ranged": 3}.get(kind)
    if corners:
        draw.regular_polygon((x, y, 1.25 * radius), corners, fill=colour)
    else:
        draw.circle((x, y), radius * (0.7 if kind == "deer" else 1), colour)
