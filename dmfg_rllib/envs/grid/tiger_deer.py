"""Tiger-Deer: tigers hunt deer that move at random, and earn most by striking together."""

from typing import ClassVar

import numpy as np
from magent2 import gridworld
from pydantic import Field

from dmfg_rllib.envs.grid.rules import Troop, pay_for
from dmfg_rllib.envs.grid.settings import GridSettings
from dmfg_rllib.envs.spec import Contest


class TigerDeerSettings(GridSettings):
    contest: ClassVar[Contest] = "score"
    radius: ClassVar[int] = 4

    map_size: int = Field(45, ge=10, le=4096)
    """Width and height of the map, with its outer wall."""
    tigers: int | None = Field(None, ge=1)
    """Learning agents. By default 1% of the map's cells: 20 at size 45."""
    deer: int | None = Field(None, ge=1, le=1_000_000)
    """Deer. By default 5% of the map's cells: 101 at size 45."""
    walls: float = Field(0.04, ge=0, le=0.5)
    """The share of the map's cells that are inner walls."""
    hunger: float = Field(0.021, ge=0)
    """Hit points, of 10, that a tiger loses each step. Killing a deer restores 8."""
    step_reward: float = -0.005
    """Reward for each step."""
    attack_reward: float = -0.1
    """Reward for any attack, whether or not it hits."""
    hit_reward: float = 0.2
    """Reward for hitting a deer that survives."""
    together_reward: float = 2.0
    """Further reward for each of two tigers that hit one deer in the same step."""

    def _cells(self, share: float) -> int:
        return int(self.map_size * self.map_size * share)

    def troops(self) -> list[Troop]:
        deer = {"hp": 5, "step_recover": 0.2, "kill_supply": 8}
        tiger = {
            "hp": 10,
            "damage": 1,
            "step_recover": -self.hunger,
            "step_reward": self.step_reward,
            "attack_penalty": self.attack_reward,
        }
        herd, pack = self.deer or self._cells(0.05), self.tigers or self._cells(0.01)
        return [
            Troop("deer", "deer", "deer", herd, 1, 1, 0, deer, plays=False),
            Troop("tiger", "tiger", "tiger", pack, 1, 4, 1, tiger, prey=("deer",)),
        ]

    def add_rewards(self, rules: gridworld.Config, groups: dict[str, int]) -> None:
        pay_for("attack", rules, groups["tiger"], groups["deer"], self.hit_reward)
        one, other, deer = (
            gridworld.AgentSymbol(groups[name], "any") for name in ("tiger", "tiger", "deer")
        )
        both = gridworld.Event(one, "attack", deer) & gridworld.Event(other, "attack", deer)
        # The engine counts this rule once for each ordering of the two.
        rules.add_reward_rule(both, receiver=[one, other], value=[self.together_reward / 2] * 2)

    def layout(self, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        walls = self._cells(self.walls)
        cells = self.random_cells(walls + sum(troop.count for troop in self.troops()), rng)
        return cells[:walls], cells[walls:]
