"""What a game's settings may offer beyond a batch of games. The rest of the run is the same."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, Protocol, runtime_checkable

import numpy as np

from dmfg_rllib.agents.policy_spec import Arrays
from dmfg_rllib.agents.population import Population
from dmfg_rllib.agents.rollout import Round
from dmfg_rllib.agents.stack import Stack

if TYPE_CHECKING:
    from PIL.Image import Image


class Playing(Protocol):
    """What a runner needs of a rollout. `agents.rollout.Rollout` is the usual one."""

    @property
    def in_play(self) -> int: ...

    def play(self, steps: int, new_games: int, rng: np.random.Generator) -> Round: ...

    def get_state(self) -> Arrays: ...

    def set_state(self, state: Arrays) -> None: ...

    def close(self) -> None: ...


@runtime_checkable
class PlaysItself(Protocol):
    """A game whose agents do not each pick an action."""

    def rollout(self, stacks: Sequence[Stack], count: int) -> Playing: ...


@runtime_checkable
class Judges(Protocol):
    """A game with measures of its own, which evaluation reports."""

    def judge(self, population: Population, seed: int) -> dict[str, Any]: ...


@runtime_checkable
class FilmsItself(Protocol):
    def film(self, population: Population, seed: int) -> Iterator["Image"]: ...
