"""From networks to action probabilities. It serves one policy and a stack of them alike."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any

import numba
import numpy as np
import torch
from torch import Tensor

from dmfg_rllib.learning.design import Design
from dmfg_rllib.learning.devices import on_host
from dmfg_rllib.learning.intrinsics import prefetch
from dmfg_rllib.learning.networks import Network
from dmfg_rllib.learning.softmax import softmax

# Finite, so that a forbidden action adds 0, not NaN, to entropies and expectations.
_IMPOSSIBLE = -1e30
# Divided by less than this, logits could overflow.
_LEAST_PLAIN_NOISE = 1e-3


def mean_of(counts: np.ndarray, blocks: tuple[int, ...], rows: np.ndarray | None = None) -> Tensor:
    """Neighbours' counts [..., width] as a distribution in each block: uniform if it is empty.

    With `rows`, numbers into the flattened first axes, only those: [*rows, width].
    """
    flat = counts.reshape(-1, counts.shape[-1])
    if rows is None:
        rows = np.arange(len(flat)).reshape(counts.shape[:-1])
    means = _normalise(flat, rows.ravel(), np.array(blocks))
    return torch.from_numpy(means.reshape(*rows.shape, flat.shape[1]))


@numba.njit(cache=True, nogil=True, error_model="numpy")
def _normalise(counts: np.ndarray, rows: np.ndarray, blocks: np.ndarray) -> np.ndarray:
    width = counts.shape[1]
    means = np.empty((len(rows), width), np.float32)
    for row in rows:
        prefetch(counts[row], 0, width)
    for at, row in enumerate(rows):
        first = np.uint64(0)
        for size in blocks:
            stop, total = first + np.uint64(size), 0
            for column in range(first, stop):
                total += counts[row, column]
            share, floor = np.float32(1 / max(total, 1)), np.float32((total == 0) / size)
            for column in range(first, stop):
                means[at, column] = np.float32(counts[row, column]) * share + floor
            first = stop
    return means


@cache
def _uniform(blocks: tuple[int, ...]) -> Tensor:
    with torch.inference_mode(False):
        return torch.cat([torch.full([size], 1 / size) for size in blocks])


def forbid(logits: Tensor, forbidden: Tensor | None) -> Tensor:
    return logits if forbidden is None else logits.masked_fill(forbidden, _IMPOSSIBLE)


@cache
def _scalar(number: float) -> Tensor:
    """Torch takes longer to wrap a number than to divide one agent's logits by it."""
    with torch.inference_mode(False):
        return torch.tensor(number)


def sharpen(logits: Tensor, noise: float) -> Tensor:
    """The logits at `noise` times the temperature. At 0 only the best actions remain."""
    if noise >= _LEAST_PLAIN_NOISE:
        return logits / _scalar(noise)
    below_best = logits - logits.amax(-1, keepdim=True)
    return (below_best / max(noise, 1e-30)).clamp_min(_IMPOSSIBLE)


def sample(logits: Tensor, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """An action for each row of logits, and the probability that it had."""
    shape, probabilities = logits.shape[:-1], on_host(softmax(logits))
    rows = probabilities.reshape(-1, logits.shape[-1])
    actions, chosen = _draw(rows, rng.random(len(rows), np.float32))
    return actions.reshape(shape), chosen.reshape(shape)


@numba.njit(cache=True, nogil=True)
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


def _blend(logits: Tensor, last_mean: Tensor) -> Tensor:
    own, as_before = softmax(logits).split_with_sizes([last_mean.shape[-1], 1], -1)
    return torch.addcmul(own, as_before, last_mean)


@dataclass(frozen=True, slots=True)
class Policy:
    design: Design
    networks: Mapping[str, Network]
    temperature: Tensor

    def predict(self, observations: Any, last_mean: Tensor) -> Tensor:
        """mu[t] = f(o[t], m[t-1]), a distribution in each block.

        The network shares each block between its k actions and one more outcome, "as before":
        mu = p[:k] + p[k] m[t-1]. So its narrow hidden layers need not learn to copy m[t-1].
        """
        logits, blocks = (
            self.networks["mean_field_network"](observations, last_mean),
            self.design.blocks,
        )
        if len(set(blocks)) == 1:
            size = blocks[0]
            return _blend(logits.reshape(-1, size + 1), last_mean.reshape(-1, size)).view_as(
                last_mean
            )
        pieces = logits.split([size + 1 for size in blocks], -1), last_mean.split(list(blocks), -1)
        return torch.cat(list(map(_blend, *pieces)), -1)

    def mean_field(self, observations: Any, last_mean: Tensor) -> Tensor:
        """The mean field that the agent acts on at step t: mu[t], m[t-1] or nothing."""
        if self.design.source == "predicted":
            return self.predict(observations, last_mean)
        return last_mean[..., :0] if self.design.source == "none" else last_mean

    def as_input(self, mean_field: Tensor) -> Tensor:
        """gain (m - uniform). Shares of many actions are faint beside an observation's ones."""
        gain = self.design.learning.mean_field_gain
        if gain is None or not mean_field.shape[-1]:
            return mean_field
        return (mean_field - _uniform(self.design.blocks).to(mean_field.device)).mul_(gain)

    def boltzmann(self, q_values: Tensor, forbidden: Tensor | None) -> Tensor:
        return forbid(q_values / self.temperature, forbidden)

    def actor(self, observations: Any, mean_field: Tensor, forbidden: Tensor | None) -> Tensor:
        seen = mean_field if self.design.learning.actor_sees_mean_field else mean_field[..., :0]
        return forbid(self.networks["actor"](observations, seen), forbidden)

    def logits(self, observations: Any, last_mean: Tensor, forbidden: Tensor | None) -> Tensor:
        """The logits of the training policy, from o[t] and m[t-1]."""
        if self.design.acts_on_mean_field:
            return self.logits_given(
                observations, self.mean_field(observations, last_mean), forbidden
            )
        return self.logits_given(observations, last_mean[..., :0], forbidden)

    def logits_given(
        self, observations: Any, mean_field: Tensor, forbidden: Tensor | None
    ) -> Tensor:
        mean_field = self.as_input(mean_field)
        if self.design.rule == "q-learning":
            return self.boltzmann(self.networks["q_network"](observations, mean_field), forbidden)
        return self.actor(observations, mean_field, forbidden)
