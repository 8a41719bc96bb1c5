"""Combined Arms: Battle with two types per team, under the rules of `combined_arms_v6`."""

import math

import numpy as np
from magent2 import gridworld
from pydantic import Field

from dmfg_rllib.envs.grid.rules import Troop, pay_for
from dmfg_rllib.envs.grid.team_fight import RIVALS, TeamFightSettings


class CombinedArmsSettings(TeamFightSettings):
    melee: int = Field(10, ge=1)
    """Slow, sturdy agents in each team."""
    ranged: int = Field(15, ge=1)
    """Fast, frail agents with a longer reach in each team."""

    def troops(self) -> list[Troop]:
        sturdy, frail = (
            self.fighter(hit_points) | {"attack_in_group": 1} for hit_points in (10, 3)
        )
        troops = []
        for team, enemy in RIVALS:
            prey = (f"{enemy}melee", f"{enemy}ranged")
            troops += [
                Troop(f"{team}melee", team, "melee", self.melee, 1, 6, 1, sturdy, prey),
                Troop(f"{team}ranged", team, "ranged", self.ranged, 2, 6, 2, frail, prey),
            ]
        return troops

    def add_rewards(self, rules: gridworld.Config, groups: dict[str, int]) -> None:
        super().add_rewards(rules, groups)
        # By rule, because the engine's own `kill_reward` would pay for killing a friend too.
        for troop in self.troops():
            for prey in troop.prey:
                pay_for("kill", rules, groups[troop.name], groups[prey], self.kill_reward)

    def layout(self, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        agents = self.melee + self.ranged
        side = math.ceil(math.sqrt(agents))
        # The types alternate by column, and the larger one takes the outer columns.
        column = np.arange(agents) // side
        melee_first = np.argsort(column % 2 == (self.melee > self.ranged), kind="stable")
        places = self.formation(agents, rng)[:, melee_first]
        return np.empty((0, 2), int), places.reshape(-1, 2)
