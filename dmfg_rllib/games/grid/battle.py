"""Battle: two equal teams fight under the rules of MAgent2's `battle_v4`."""

import math
from typing import Annotated, ClassVar, Literal

import numpy as np
from magent2 import gridworld
from pydantic import Field

from dmfg_rllib.games.grid.rules import GridSettings, Troop, pay_for
from dmfg_rllib.games.spec import Contest
from dmfg_rllib.section import AnyCase

RIVALS = (("red", "blue"), ("blue", "red"))

# Cells between each team's square and the middle of the map.
_GAP = 3


class TeamFightSettings(GridSettings):
    """What Battle and Combined Arms have in common."""

    contest: ClassVar[Contest] = "teams"
    radius: ClassVar[int] = 6

    start: Annotated[Literal["standard", "scattered"], AnyCase] = "standard"
    """`standard`: two squares that face each other. `scattered`: anywhere, anew each game."""
    step_reward: float = -0.005
    """Reward for each step."""
    attack_reward: float = -0.1
    """Reward for any attack, whether or not it hits."""
    hit_reward: float = 5.0
    """Reward for hitting an enemy who survives."""
    kill_reward: float = 10.0
    """Reward for killing an enemy."""
    death_reward: float = -0.1
    """Reward for dying."""

    def fighter(self, hit_points: int) -> dict[str, float]:
        return {
            "hp": hit_points,
            "damage": 2,
            "step_recover": 0.1,
            "step_reward": self.step_reward,
            "attack_penalty": self.attack_reward,
            "dead_penalty": self.death_reward,
        }

    def add_rewards(self, rules: gridworld.Config, groups: dict[str, int]) -> None:
        for troop in self.troops():
            for prey in troop.prey:
                pay_for("attack", rules, groups[troop.name], groups[prey], self.hit_reward)

    def square(self, side: int) -> tuple[range, range, range]:
        """The columns of red, the columns of blue and the rows, for squares `side` agents wide."""
        middle, top = self.map_size // 2, (self.map_size - 2 * side) // 2
        red = range(middle - _GAP - 2 * side, middle - _GAP, 2)
        blue = range(middle + _GAP, middle + _GAP + 2 * side, 2)
        return red[red.start < 1 :], blue, range(top, top + 2 * side, 2)

    def formation(self, agents: int, side: int, rng: np.random.Generator) -> np.ndarray:
        """Places [2, agents, 2] for red and blue, column by column from the left."""
        if self.start == "scattered":
            return self.random_cells(2 * agents, rng).reshape(2, agents, 2)
        *teams, rows = self.square(side)
        red, blue = (np.array([(x, y) for x in columns for y in rows]) for columns in teams)
        red, blue = red[-agents:], blue[:agents]
        if len(red) < agents or red.min() < 1 or blue.max() > self.map_size - 2:
            raise self.too_small(f"two teams of {agents:,} in formation")
        return np.stack([red, blue])


class BattleSettings(TeamFightSettings):
    team_size: int | None = Field(None, ge=1)
    """Agents in each team. By default 4% of the map's cells, as in `battle_v4`: 25 at size 28."""

    def _side(self) -> int:
        if self.team_size is None:
            return int(math.sqrt(self.map_size * self.map_size * 0.04))
        return math.ceil(math.sqrt(self.team_size))

    def _agents(self) -> int:
        return self.team_size or self._side() * len(self.square(self._side())[0])

    def troops(self) -> list[Troop]:
        # The engine pays `kill_reward` itself, so a rule for kills would pay twice.
        traits = self.fighter(10) | {"kill_reward": self.kill_reward}
        return [
            Troop(team, team, "soldier", self._agents(), 2, 6, 1.5, traits, (enemy,))
            for team, enemy in RIVALS
        ]

    def layout(self, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        places = self.formation(self._agents(), self._side(), rng)
        return np.empty((0, 2), int), places.reshape(-1, 2)
