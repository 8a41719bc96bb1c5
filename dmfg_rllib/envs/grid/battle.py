"""Battle: two equal teams fight under the rules of MAgent2's `battle_v4`."""

import math

import numpy as np
from pydantic import Field

from dmfg_rllib.envs.grid.rules import Troop
from dmfg_rllib.envs.grid.team_fight import GAP, RIVALS, TeamFightSettings


class BattleSettings(TeamFightSettings):
    team_size: int | None = Field(None, ge=1)
    """Agents in each team. By default 4% of the map's cells, as in `battle_v4`: 25 at size 28."""

    def _stock_side(self) -> int:
        return 0 if self.team_size else int(math.sqrt(self.map_size * self.map_size * 0.04))

    def _agents(self) -> int:
        side = self._stock_side()
        return self.team_size or side * len(self.columns(side, GAP)[0])

    def troops(self) -> list[Troop]:
        # The engine pays `kill_reward` itself, so a rule for kills would pay twice.
        traits = self.fighter(10) | {"kill_reward": self.kill_reward}
        return [
            Troop(team, team, "soldier", self._agents(), 2, 6, 1.5, traits, (enemy,))
            for team, enemy in RIVALS
        ]

    def layout(self, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        places = self.formation(self._agents(), rng, self._stock_side())
        return np.empty((0, 2), int), places.reshape(-1, 2)
