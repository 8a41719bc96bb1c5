"""A finite game as a game to train on: N agents, with their states as the mean field."""

from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from gymnasium.spaces import Box, Discrete
from pydantic import Field

from dmfg_rllib.envs.arguments import OpenSettings
from dmfg_rllib.envs.pictures import Paint
from dmfg_rllib.envs.spec import MAX_AGENTS, Agents, GameSpec
from dmfg_rllib.equilibrium.catalogue import load_game
from dmfg_rllib.equilibrium.crowd import LAST_WEIGHT, FiniteGames
from dmfg_rllib.equilibrium.game import FiniteGame
from dmfg_rllib.equilibrium.tables import Floats
from dmfg_rllib.errors import InputError
from dmfg_rllib.settings_model import Code

if TYPE_CHECKING:
    from dmfg_rllib.agents import population as learned


class FiniteSettings(OpenSettings):
    """Any other key under `game.` is a setting of the finite game itself."""

    ranking = {"exploitability": -1}  # noqa: RUF012
    game_class = FiniteGames
    code_key = "rules"

    rules: Code | None = None
    """`module:callable` returning your own FiniteGame. Naming it as the game sets this."""
    agents: int = Field(100, ge=1, le=MAX_AGENTS)
    """Agents, divided between the types by their shares."""
    max_steps: int | None = Field(None, ge=1)
    """The step limit. By default the horizon, or where the discount has fallen to 1%."""

    @cached_property
    def game(self) -> FiniteGame:
        if callable(self.rules):
            return self.rules(**self.arguments)
        if self.name == "finite" and not self.rules:
            raise InputError("Name your finite game as module:callable, or set game.rules.")
        return load_game(str(self.rules or self.name), **self.arguments)

    def make_spec(self) -> GameSpec:
        game, states = self.game, self.game.num_states
        seen = Box(0, 1, (states + game.policy_steps,))
        counts = _apportion(self.agents, game.shares)
        types = zip(game.type_names, counts, game.num_actions, strict=True)
        return GameSpec.of(*(Agents(name, n, seen, Discrete(a), states) for name, n, a in types))

    def painter(self, games: FiniteGames, names: list[str], seating: np.ndarray) -> Paint:
        return lambda step, actions: games.chart()

    def typical_entries(self) -> int:
        return 2

    def defaults(self, algo: str) -> dict[str, Any]:
        learning = {
            "gamma": self.game.discount,
            "standardise_observations": False,  # they are one-hot
            "crowd_damping": False,  # it slows games whose crowds are in states, not actions
            "batch_size": 64,
            "n_step": 8,
        }
        learning |= {
            "lr": 3e-3,
            "temperature": 0.03,
            "initial_temperature": 0.6,
            "anneal_steps": 20_000,
        }
        return {"learning": learning | {"hidden": [32], "mean_field_hidden": [16]}}

    def default_length(self) -> dict[str, Any]:
        return {"games": max(60_000 // self.game.steps_until(LAST_WEIGHT), 100)}

    def judge(self, population: "learned.Population", seed: int) -> dict[str, Any]:
        from dmfg_rllib.equilibrium.learned import exploitability_of

        return exploitability_of(self.game, self.spec, population)


def _apportion(agents: int, shares: Floats) -> np.ndarray:
    """Whole numbers of agents near the shares, with at least one of each type."""
    if agents < len(shares):
        raise InputError(f"This game needs {len(shares)} or more agents, not {agents}.")
    counts = np.maximum((shares * agents).astype(np.int64), 1)
    while counts.sum() < agents:
        counts[np.argmax(shares * agents - counts)] += 1
    while counts.sum() > agents:
        counts[np.argmax(counts)] -= 1
    return counts
