"""Two teams that start in formation and fight."""

import math
from typing import Annotated, Any, ClassVar, Literal

import numpy as np
from magent2 import gridworld

from dmfg_rllib.envs.grid.rules import pay_for
from dmfg_rllib.envs.grid.settings import GridSettings
from dmfg_rllib.envs.spec import Contest
from dmfg_rllib.settings_model import AnyCase

RIVALS = (("red", "blue"), ("blue", "red"))

# Cells between each team's square and the middle of the map.
GAP = 3
_STARTS = ("standard", "loose", "scattered")


class TeamFightSettings(GridSettings):
    """What Battle and Combined Arms have in common."""

    contest: ClassVar[Contest] = "teams"
    radius: ClassVar[int] = 6
    most_at_once: ClassVar[int] = 128

    start: Annotated[Literal["standard", "loose", "scattered", "varied"], AnyCase] = "standard"
    """`standard`: two squares that face each other. `loose`: each team around its square, more or
    less spread out. `scattered`: anywhere. `varied`: one of those three, anew each game."""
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

    def defaults(self, algo: str) -> dict[str, Any]:
        # Fights are over long before the step limit, and one start would teach only one fight.
        practice = {"max_steps": min(2 * self.map_size, self.max_steps), "start": "varied"}
        unset = {key: value for key, value in practice.items() if key not in self.model_fields_set}
        # With a longer horizon, agents learn to keep enemies alive for the reward of hitting them.
        q_learning = {"gamma": 0.93, "temperature": 0.5, "lr": 3e-3}
        return super().defaults(algo) | {"practice": unset, "by_rule": {"QLearning": q_learning}}

    def tuned(self) -> dict[str, Any]:
        return {"lr_decay_steps": 500_000}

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

    def columns(self, side: int, gap: int) -> tuple[list[int], range]:
        """Where red and blue stand, in squares `side` agents wide. The wall may cut red's off."""
        middle = self.map_size // 2
        red = [x for x in range(middle - gap - 2 * side, middle - gap, 2) if x > 0]
        return red, range(middle + gap, middle + gap + 2 * side, 2)

    def formation(self, agents: int, rng: np.random.Generator, side: int = 0) -> np.ndarray:
        """Places [2, agents, 2] for red and blue, column by column from the left.

        Without a `side`, the squares are just large enough, and close in to fit a small map.
        """
        if self.start == "scattered":
            return self.random_cells(2 * agents, rng).reshape(2, agents, 2)
        squares = self._squares(agents, side)
        start = rng.choice(_STARTS) if self.start == "varied" else self.start
        if start == "scattered":
            return self.random_cells(2 * agents, rng).reshape(2, agents, 2)
        return self._loosened(squares, rng) if start == "loose" else squares

    def _loosened(self, squares: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Each team shifted as a whole, and each agent on its own. Who cannot move stays."""
        shifts = rng.normal(0, 2, (2, 1, 2))
        steps = rng.uniform(0, 3, (2, 1, 1)) * rng.normal(size=squares.shape)
        wanted = np.rint(squares + shifts + steps).astype(int).clip(1, self.map_size - 2)
        places = squares.reshape(-1, 2).tolist()
        taken = set(map(tuple, places))
        for agent, cell in enumerate(wanted.reshape(-1, 2).tolist()):
            if tuple(cell) not in taken:
                taken ^= {tuple(places[agent]), tuple(cell)}
                places[agent] = cell
        return np.reshape(places, squares.shape)

    def _squares(self, agents: int, side: int) -> np.ndarray:
        gap = GAP
        if not side:
            side = math.ceil(math.sqrt(agents))
            gap = min(GAP, self.map_size // 2 - 2 * side - 1)
        if gap < 0:
            raise self.too_small(f"two teams of {agents:,} in formation")
        rows = (self.map_size - 2 * side) // 2 + 2 * np.arange(side)
        red, blue = (np.array([(x, y) for x in xs for y in rows]) for xs in self.columns(side, gap))
        return np.stack([red[-agents:], blue[:agents]])
