"""From what a rule computes to actions."""

from abc import ABC, abstractmethod
from functools import cache
from typing import Self

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor

from dmfg_rllib.kernels.compiling import kernel
from dmfg_rllib.kernels.softmax import is_traced, softmax

# Finite, so that a forbidden action adds 0, not NaN, to entropies and expectations.
_IMPOSSIBLE = -1e30
# Divided by less than this, logits could overflow.
_LEAST_PLAIN_NOISE = 1e-3


class ActionDistribution(ABC):
    """A distribution over actions for each row of `inputs` [..., size]."""

    def __init__(self, inputs: Tensor) -> None:
        self.inputs = inputs

    @staticmethod
    @abstractmethod
    def size(space: spaces.Discrete) -> int:
        """How many inputs it takes for this action space."""

    @abstractmethod
    def masked(self, forbidden: Tensor | None) -> Self:
        """Without the forbidden actions."""

    @abstractmethod
    def sharpened(self, noise: float) -> Self:
        """With `noise` times its randomness. At 0 only the best actions remain."""

    @abstractmethod
    def sample(self, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Actions [...], and the probabilities that they had."""

    @abstractmethod
    def log_probability(self, actions: Tensor) -> Tensor: ...

    @abstractmethod
    def entropy(self) -> Tensor: ...


class Categorical(ActionDistribution):
    """Its inputs are logits."""

    _log_probabilities: Tensor | None = None

    @staticmethod
    def size(space: spaces.Discrete) -> int:
        return int(space.n)

    def masked(self, forbidden: Tensor | None) -> Self:
        if forbidden is None:
            return self
        return type(self)(self.inputs.masked_fill(forbidden, _IMPOSSIBLE))

    def sharpened(self, noise: float) -> Self:
        if noise >= _LEAST_PLAIN_NOISE:
            return type(self)(self.inputs / (noise if is_traced() else _scalar(noise)))
        below_best = self.inputs - self.inputs.amax(-1, keepdim=True)
        return type(self)((below_best / max(noise, 1e-30)).clamp_min(_IMPOSSIBLE))

    def probabilities(self) -> Tensor:
        return softmax(self.inputs)

    def log_probabilities(self) -> Tensor:
        if self._log_probabilities is None:
            self._log_probabilities = self.inputs.log_softmax(-1)
        return self._log_probabilities

    def expectation(self, values: Tensor) -> Tensor:
        """sum_a pi(a) values(a)."""
        return (self.probabilities() * values).sum(-1)

    def sample(self, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        *shape, width = self.inputs.shape
        rows = self.probabilities().numpy(force=True).reshape(-1, width)
        actions, chosen = _draw(rows, rng.random(len(rows), np.float32))
        return actions.reshape(shape), chosen.reshape(shape)

    def log_probability(self, actions: Tensor) -> Tensor:
        return pick(self.log_probabilities(), actions)

    def entropy(self) -> Tensor:
        return -(self.log_probabilities().exp() * self.log_probabilities()).sum(-1)


def pick(per_action: Tensor, actions: Tensor) -> Tensor:
    """From [..., actions], the entries of `actions` [...]."""
    return per_action.gather(-1, actions.unsqueeze(-1)).squeeze(-1)


@cache
def _scalar(number: float) -> Tensor:
    """Torch takes longer to wrap a number than to divide one agent's logits by it."""
    with torch.inference_mode(False):
        return torch.tensor(number)


@kernel(nogil=True)
def _draw(probabilities: np.ndarray, luck: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    rows, width = probabilities.shape
    actions, chosen = np.empty(rows, np.int32), np.empty(rows, np.float32)
    cumulative = np.empty(width, np.float32)
    for row in range(rows):
        total, action = np.float32(0), 0
        for column in range(width):
            total += probabilities[row, column]
            cumulative[column] = total
        # Below 1, times the true total: rounding can never reach an action of probability 0.
        threshold = luck[row] * total
        for column in range(width - 1):
            action += cumulative[column] <= threshold
        actions[row], chosen[row] = action, probabilities[row, action]
    return actions, chosen
