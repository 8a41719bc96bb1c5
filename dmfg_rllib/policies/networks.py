"""Networks as a rule or an estimator declares and runs them."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Annotated

from pydantic import Field
from torch import Tensor

from dmfg_rllib.policies.experience import Timestep
from dmfg_rllib.settings_model import Code

Layers = Annotated[
    tuple[Annotated[int, Field(ge=1, le=16_384)], ...], Field(min_length=1, max_length=16)
]


@dataclass(frozen=True)
class NetworkSpec:
    """A network from the observation and a mean field to some outputs, with its own Adam."""

    mean_size: int  # 0 if it takes no mean field
    outputs: int
    hidden: tuple[int, ...]
    lr: float
    custom: Code | None = None  # a user's module, in place of the hidden layers
    target_every: int | None = None  # if set, it has a target that is renewed after so many updates
    starts_even: bool = False  # whether the built-in network's outputs are nearly equal at first


class Networks(ABC):
    """The networks of one policy, or of many at once."""

    @abstractmethod
    def run(self, name: str, step: Timestep, target: bool = False) -> Tensor:
        """The outputs [..., outputs] of a network, or of its target."""

    @abstractmethod
    def buffer(self, name: str) -> Tensor:
        """One of the values that a policy has beside its weights."""

    @property
    def temperature(self) -> Tensor:
        """What the rule's schedule gives at present. It broadcasts against [..., outputs]."""
        return self.buffer("temperature")
