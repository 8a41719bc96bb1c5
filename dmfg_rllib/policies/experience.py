"""Experience as an update rule gets it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

from torch import Tensor

Item = TypeVar("Item")


class Timestep(NamedTuple):
    """What an agent has before it when it chooses the action of step t."""

    observation: Any  # o[t], in the form that `Networks.run` takes
    mean_field: Tensor  # [..., width]: m[t-1] for an estimator, and its estimate for a rule
    forbidden: Tensor | None = None  # [..., actions]


@dataclass(frozen=True, slots=True)
class Trajectories:
    """Up to n consecutive steps from each sampled one. Tensors are [n, ...].

    A trajectory stops early at the end of a life, a game or a round. From there on `taken` is
    false, rewards are 0, discounts are 1 and its last timestep repeats. So `steps[-1]` is always
    the one to bootstrap from.
    """

    steps: Sequence[Timestep]  # n + 1 of them
    actions: Tensor
    probabilities: Tensor  # that the actions had when they were taken
    rewards: Tensor
    discounts: Tensor  # gamma, or 0 where a return ends
    taken: Tensor
    mean_fields: Sequence[Tensor]  # each [..., width]: m[t], what the neighbours did at that step

    def returns(self, last_value: Tensor) -> Tensor:
        """r[0] + d[0] (r[1] + d[1] (... + d[n-1] last_value)), with no gradient in that value."""
        total = last_value.detach()
        for time in reversed(range(len(self.rewards))):
            total = self.rewards[time] + self.discounts[time] * total
        return total


class Experience(NamedTuple):
    """What an update rule asks to learn from."""

    steps: int = 1  # the n of its trajectories
    replay_size: int | None = None  # steps to keep and draw from; without it, each is used once
    samples_per_step: float = 1.0  # drawn from the replay for each step played
    epochs: int = 1  # updates on each batch


class Lazy(Sequence[Item]):
    """Items that are made when first asked for, since most rules look at two steps only."""

    def __init__(self, length: int, make: Callable[[int], Item]) -> None:
        self._places, self._make = range(length), make
        self._made: dict[int, Item] = {}

    def __len__(self) -> int:
        return len(self._places)

    def __getitem__(self, place: Any) -> Any:
        if isinstance(place, slice):
            return [self[each] for each in self._places[place]]
        if (place := self._places[place]) not in self._made:
            self._made[place] = self._make(place)
        return self._made[place]
