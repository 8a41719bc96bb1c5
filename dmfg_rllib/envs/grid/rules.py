"""How a grid game is described: its pieces, its rewards and its starting positions."""

from abc import abstractmethod
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np
from gymnasium.spaces import Box, Discrete
from magent2 import gridworld
from pydantic import Field

from dmfg_rllib.envs.settings import GameSettings
from dmfg_rllib.envs.spec import Agents, Contest, GameSpec
from dmfg_rllib.errors import InputError

# The length of the binary agent ID among the engine's extra features.
ID_BITS = 10


def offsets_within(radius: float) -> np.ndarray:
    """The (x, y) offsets of a circle's cells, in the order in which the engine numbers them."""
    reach = range(-int(radius), int(radius) + 1)
    return np.array([(x, y) for y in reach for x in reach if x * x + y * y <= radius * radius])


@dataclass(frozen=True)
class Troop:
    """One group of the engine: pieces of one side and one type."""

    name: str
    side: str  # a game ends when a side is gone
    type: str
    count: int
    speed: int
    view: int
    reach: float
    traits: dict[str, float] = field(hash=False)  # further attributes, as the engine names them
    prey: tuple[str, ...] = ()  # the troops that it is paid to hit
    plays: bool = True  # false for scenery, which moves at random

    @property
    def moves(self) -> np.ndarray:
        """Offsets of the first actions."""
        return offsets_within(self.speed)

    @property
    def attacks(self) -> np.ndarray:
        """Offsets of the actions that follow the moves."""
        offsets = offsets_within(self.reach)
        return offsets[offsets.any(axis=1)]

    @property
    def actions(self) -> int:
        return len(self.moves) + len(self.attacks)


class GridRules(GameSettings):
    contest: ClassVar[Contest]
    radius: ClassVar[int]

    map_size: int = Field(28, ge=12, le=4096)
    """Width and height of the map, with its outer wall."""
    max_steps: int = Field(500, ge=1, le=100_000)
    """The step limit of one game."""
    minimap: bool = False
    """Add MAgent2's global minimap and the agent's position to each observation."""
    extra_features: bool = False
    """Add MAgent2's extra features (ID, last action, last reward) to each observation."""

    @abstractmethod
    def troops(self) -> list[Troop]:
        """The groups in the engine's order. Those that play, and those of a side, are adjacent."""

    @abstractmethod
    def add_rewards(self, rules: gridworld.Config, groups: dict[str, int]) -> None:
        """Add the rewards that the troops' traits do not already pay."""

    @abstractmethod
    def layout(self, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """The (x, y) of the inner walls, and of every piece in troop order."""

    @property
    def has_extras(self) -> bool:
        return self.minimap or self.extra_features

    def channels(self) -> tuple[int, int]:
        """The channels of a view: in all, and for each troop (presence, hit points, minimap)."""
        each = 3 if self.minimap else 2
        return 1 + each * len(self.troops()), each

    def view_shape(self, troop: Troop) -> tuple[int, int, int]:
        features = ID_BITS + troop.actions + 1 if self.extra_features else 0
        width = 2 * troop.view + 1
        return width, width, self.channels()[0] + features + 2 * self.minimap

    def random_cells(self, count: int, rng: np.random.Generator) -> np.ndarray:
        inner = self.map_size - 2
        if count > inner**2:
            raise self.too_small(f"{count:,} pieces")
        return 1 + np.column_stack(np.divmod(rng.choice(inner**2, count, replace=False), inner))

    def too_small(self, contents: str) -> InputError:
        return InputError(f"game.map_size {self.map_size} is too small for {contents}.")

    def make_spec(self) -> GameSpec:
        # The last reward is among the extra features.
        low, high = (-np.inf, np.inf) if self.extra_features else (0.0, 2.0)
        groups = []
        for troop in filter(lambda troop: troop.plays, self.troops()):
            view = Box(low, high, self.view_shape(troop))
            names: dict[str, Any] = {"team": troop.side, "type": troop.type}
            groups.append(Agents(troop.name, troop.count, view, Discrete(troop.actions), **names))
        spec = GameSpec.of(*groups, contest=self.contest, spatial=True, radius=self.radius)
        self.layout(np.random.default_rng(0))  # refuses a map that is too small
        return spec

    def default_length(self) -> dict[str, Any]:
        return {"games": 2000}

    def defaults(self, algo: str) -> dict[str, Any]:
        # Views lie between 0 and 1, and the settings were tuned in these games' own rewards.
        units = {"standardise_observations": False, "reward_scale": 1.0, "crowd_damping": False}
        play = {"temperature": 0.1, "entropy_bonus": 0.05, "execution_noise": 0.2}
        return {"learning": units | play | {"batch_size": 256} | self.tuned()}

    def tuned(self) -> dict[str, Any]:
        """The `learning.` settings that suit this game."""
        return {}

    def typical_entries(self) -> int:
        return super().typical_entries() // 4 if self.has_extras else 64

    def bytes_per_game(self) -> int:
        return super().bytes_per_game() + 32 * self.map_size**2


def pay_for(event: str, rules: gridworld.Config, doer: int, victim: int, reward: float) -> None:
    """Pay any piece of one group for an "attack" on, or a "kill" of, any piece of another."""
    one, other = gridworld.AgentSymbol(doer, "any"), gridworld.AgentSymbol(victim, "any")
    rules.add_reward_rule(gridworld.Event(one, event, other), receiver=one, value=reward)
