"""A finite game as a game to train on: N agents, with their states as the mean field."""

from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from gymnasium import spaces
from pydantic import Field

from dmfg_rllib.envs.arguments import OpenSettings
from dmfg_rllib.envs.array_game import ArrayGame
from dmfg_rllib.envs.spaces import describe
from dmfg_rllib.envs.spec import MAX_AGENTS, GameSpec, Kind
from dmfg_rllib.equilibrium.catalogue import load_game
from dmfg_rllib.equilibrium.game import FiniteGame
from dmfg_rllib.equilibrium.population import FiniteCrowd
from dmfg_rllib.errors import InputError
from dmfg_rllib.kernels.sparse import Rows, index_type
from dmfg_rllib.settings_model import Code, as_name

if TYPE_CHECKING:
    from dmfg_rllib.agents import population as learned


class FiniteSettings(OpenSettings):
    """Any other key under `game.` is a setting of the finite game itself."""

    ranking = {"exploitability": -1}  # noqa: RUF012

    rules: Code | None = None
    """`module:callable` returning your own FiniteGame. Naming it as the game sets this."""
    agents: int = Field(100, ge=1, le=MAX_AGENTS)
    """Agents, divided between the types by their shares."""
    max_steps: int | None = Field(None, ge=1)
    """The step limit. By default the horizon, or where the discount has fallen to 1%."""

    @property
    def label(self) -> str:
        return as_name(self.rules or self.name)

    @property
    def code(self) -> Code | None:
        return self.rules

    @cached_property
    def game(self) -> FiniteGame:
        if callable(self.rules):
            return self.rules(**self.arguments)
        if self.label == "finite":
            raise InputError("Name your finite game as module:callable, or set game.rules.")
        return load_game(self.label, **self.arguments)

    @cached_property
    def spec(self) -> GameSpec:
        game, counts = self.game, FiniteCrowd(self.game, self.agents, [0]).counts
        observation = describe(spaces.Box(0, 1, (game.num_states + game.policy_steps,)))
        kinds = [
            Kind(
                name=name,
                team=name,
                type=name,
                observation=observation,
                actions=actions,
                states=game.num_states,
            )
            for name, actions in zip(game.type_names, game.num_actions, strict=True)
        ]
        return GameSpec(
            agents=tuple(
                f"{kind.name}_{n}"
                for kind, count in zip(kinds, counts, strict=True)
                for n in range(count)
            ),
            kind_of=tuple(np.repeat(np.arange(len(kinds)), counts).tolist()),
            kinds=tuple(kinds),
            contest="score",
        )

    def observations(self, states: np.ndarray, time: np.ndarray | int) -> Rows:
        """An agent sees its state and, under a horizon, the time: each as one-hot."""
        clock = self.game.num_states + np.minimum(time, self.game.policy_steps - 1)
        index = np.stack(np.broadcast_arrays(states, clock), axis=-1).ravel()
        narrow = index.astype(index_type(self.spec.kinds[0].inputs))
        return Rows.in_order(np.full(states.shape, 2), narrow, np.ones(len(index), np.float32))

    def build(self, count: int) -> ArrayGame:
        return FiniteGames(self, count)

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
        return {"games": max(60_000 // self.game.steps_until(0.01), 100)}

    def judge(self, population: "learned.Population", seed: int) -> dict[str, Any]:
        from dmfg_rllib.equilibrium.learned import exploitability_of

        return exploitability_of(self, population)


class FiniteGames(ArrayGame):
    def __init__(self, settings: FiniteSettings, count: int) -> None:
        self._settings = settings
        self._copies = FiniteCrowd(settings.game, settings.agents, range(count), settings.max_steps)
        super().__init__(settings.spec, count, self._copies.max_steps)
        self.living[:] = True

    def _start(self, game: int, seed: int) -> None:
        self._copies.reset(game, seed)
        self.acting[game], self.states = True, self._copies.states.astype(np.int32)

    def _advance(self, actions: np.ndarray, moving: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        self._copies.time[~moving] = 0  # idle copies step along, and nothing of it is used
        result = self._copies.step(actions)
        self.states = result.states.astype(np.int32)
        terminated = self.acting & result.terminated[:, None]
        self.acting &= ~terminated
        return (result.rewards * moving[:, None]).astype(np.float32), terminated

    def _observe(self, wanted: np.ndarray) -> Rows:
        rows = self._settings.observations(self._copies.states, self.age[:, None])
        return Rows(rows.start, rows.length * wanted, rows.index, rows.value)
