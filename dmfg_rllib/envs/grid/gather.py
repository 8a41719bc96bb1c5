"""Gather: rivals race for a limited heap of food, and may kill each other."""

from functools import cached_property
from typing import Any, ClassVar

import numpy as np
from magent2 import gridworld
from pydantic import Field

from dmfg_rllib.envs.grid.rules import Troop, pay_for
from dmfg_rllib.envs.grid.settings import GridSettings
from dmfg_rllib.envs.spec import Contest


class GatherSettings(GridSettings):
    contest: ClassVar[Contest] = "seats"
    radius: ClassVar[int] = 7

    map_size: int = Field(18, ge=8, le=4096)
    """Width and height of the map, with its outer wall."""
    rivals: int = Field(30, ge=1)
    """Agents, spread evenly over the outermost rings of cells."""
    food: int = Field(64, ge=1, le=1_000_000)
    """Pieces of food, heaped in the middle. The game ends when all are gone."""
    step_reward: float = -0.01
    """Reward for each step."""
    attack_reward: float = -2.0
    """Reward for any attack, whether or not it hits."""
    hit_reward: float = 20.0
    """Reward for hitting food without finishing it."""
    finish_reward: float = 60.0
    """Reward for finishing a piece of food."""
    death_reward: float = -20.0
    """Reward for dying."""

    def troops(self) -> list[Troop]:
        rival = {
            "hp": 3,
            "damage": 6,
            "attack_in_group": 1,
            "step_reward": self.step_reward,
            "attack_penalty": self.attack_reward,
            "dead_penalty": self.death_reward,
        }
        food = {"hp": 25, "kill_reward": self.finish_reward}
        return [
            Troop("food", "food", "food", self.food, 0, 1, 0, food, plays=False),
            Troop("rival", "rival", "rival", self.rivals, 3, 7, 1, rival, prey=("food",)),
        ]

    def add_rewards(self, rules: gridworld.Config, groups: dict[str, int]) -> None:
        pay_for("attack", rules, groups["rival"], groups["food"], self.hit_reward)

    @cached_property
    def _places(self) -> np.ndarray:
        cells = 1 + np.indices((self.map_size - 2,) * 2).reshape(2, -1).T
        offset = cells - (self.map_size - 1) / 2
        ring = np.abs(offset).max(axis=1)
        outwards = np.lexsort((np.arctan2(*offset.T), ring))
        # Every other cell of every other ring: nobody starts within reach of anybody.
        spaced = outwards[(ring.max() - ring[outwards]) % 2 == 0][::-2]
        if self.rivals > len(spaced) or self.food > (ring < ring[spaced[self.rivals - 1]]).sum():
            raise self.too_small(f"{self.rivals:,} rivals around {self.food:,} pieces of food")
        seats = spaced[ring[spaced] >= ring[spaced[self.rivals - 1]]]
        seats = seats[np.arange(self.rivals) * len(seats) // self.rivals]
        return cells[np.concatenate([outwards[: self.food], seats])]

    def layout(self, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        return np.empty((0, 2), int), self._places

    def typical_entries(self) -> int:
        return max(super().typical_entries(), 160)

    def tuned(self) -> dict[str, Any]:
        # Self-play ends in some 25 steps. Against slower eaters, a sharpened policy would go on
        # attacking empty cells in situations that it has never met.
        return {"reward_scale": 0.1, "gamma": 0.8, "execution_noise": 1}
