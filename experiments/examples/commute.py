"""An array game. Train it from this folder with `dmfg train commute:Commute`."""

import numpy as np
from gymnasium.spaces import Box, Discrete
from pydantic import Field

from dmfg_rllib import Agents, ArrayGame, GameSettings, GameSpec


class Commute(ArrayGame):
    """Each day, drivers choose one of three roads. A road is slower if it is full, or has works."""

    repeatable = True  # all chance comes from the seed

    class Settings(GameSettings):
        drivers: int = Field(1000, ge=1)
        max_steps: int = Field(20, ge=1)

        def make_spec(self):
            return GameSpec.of(Agents("driver", self.drivers, Box(0, 1, (3,)), Discrete(3)))

        def defaults(self, algo):
            return {"learning": {"gamma": 0.5, "hidden": [16]}}

    def __init__(self, settings, count):
        super().__init__(settings, count)
        self.works = np.zeros((count, settings.max_steps + 1, 3))  # [games, days, roads]

    def start(self, game, seed):
        self.works[game] = np.random.default_rng(seed).random(self.works.shape[1:])

    def today(self):
        return self.works[np.arange(self.count), self.age]

    def advance(self, actions, moving):
        shares = np.stack([(actions == road).mean(axis=1) for road in range(3)], axis=1)
        delays = shares + 3 * self.today()
        return -np.take_along_axis(delays, actions, axis=1), np.zeros(self.count, bool)

    def observe(self, wanted):
        return np.repeat(self.today()[:, None], self.settings.drivers, axis=1)
