"""A grid game's rules, joined to what plays them and what draws them."""

import numpy as np

from dmfg_rllib.envs.array_game import Player
from dmfg_rllib.envs.grid.games import GridGames
from dmfg_rllib.envs.grid.painter import Painter
from dmfg_rllib.envs.grid.rules import GridRules
from dmfg_rllib.envs.grid.scripted import Scripted
from dmfg_rllib.envs.pictures import Paint


class GridSettings(GridRules):
    game_class = GridGames

    def scripted(self) -> Player:
        return Scripted(self)

    def painter(self, games: GridGames, names: list[str], seating: np.ndarray) -> Paint:
        return Painter(games, names, seating).paint
