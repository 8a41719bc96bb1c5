"""From networks to action probabilities. It serves one policy and a stack of them alike."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numba
import numpy as np
import torch
from torch import Tensor

from dmfg_rllib.learning.design import Design
from dmfg_rllib.learning.networks import Network

# Finite, so that a forbidden action adds 0, not NaN, to entropies and expectations.
_IMPOSSIBLE = -1e30


def mean_of(counts: np.ndarray, blocks: tuple[int, ...]) -> Tensor:
    """Neighbours' counts [..., width] as a distribution in each block: uniform if it is empty."""
    means = np.empty(counts.shape, np.float32)
    width = counts.shape[-1]
    _normalise(counts.reshape(-1, width), np.array(blocks), means.reshape(-1, width))
    return torch.from_numpy(means)


@numba.njit(cache=True, nogil=True, error_model="numpy")
def _normalise(counts: np.ndarray, blocks: np.ndarray, means: np.ndarray) -> None:
    for row in range(len(counts)):
        first = np.uint64(0)
        for size in blocks:
            stop, total = first + np.uint64(size), 0
            for column in range(first, stop):
                total += counts[row, column]
            share, floor = np.float32(1 / max(total, 1)), np.float32((total == 0) / size)
            for column in range(first, stop):
                means[row, column] = np.float32(counts[row, column]) * share + floor
            first = stop


def forbid(logits: Tensor, forbidden: Tensor | None) -> Tensor:
    return logits if forbidden is None else logits.masked_fill(forbidden, _IMPOSSIBLE)


def sharpen(logits: Tensor, noise: float) -> Tensor:
    """The logits at `noise` times the temperature. At 0 only the best actions remain."""
    below_best = logits - logits.amax(-1, keepdim=True)
    return (below_best / max(noise, 1e-30)).clamp_min(_IMPOSSIBLE)


def sample(logits: Tensor, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """An action for each row of logits, and the probability that it had."""
    probabilities = logits.softmax(-1)
    cumulative = probabilities.cumsum(-1)
    # Below 1, times the true total: rounding can never reach an action of probability 0.
    threshold = torch.from_numpy(rng.random((*logits.shape[:-1], 1), np.float32))
    actions = torch.searchsorted(cumulative, threshold * cumulative[..., -1:], right=True)
    actions = actions.clamp_max_(logits.shape[-1] - 1)  # NaN weights; the loss will report them
    return actions[..., 0].numpy(), probabilities.gather(-1, actions)[..., 0].numpy()


def _blend(logits: Tensor, last_mean: Tensor) -> Tensor:
    own, as_before = logits.softmax(-1).split([last_mean.shape[-1], 1], -1)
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
            shape = (len(blocks), -1)
            return _blend(logits.unflatten(-1, shape), last_mean.unflatten(-1, shape)).flatten(-2)
        pieces = logits.split([size + 1 for size in blocks], -1), last_mean.split(list(blocks), -1)
        return torch.cat(list(map(_blend, *pieces)), -1)

    def mean_field(self, observations: Any, last_mean: Tensor) -> Tensor:
        """The mean field that the agent acts on at step t: mu[t], m[t-1] or nothing."""
        if self.design.source == "predicted":
            with torch.no_grad():
                return self.predict(observations, last_mean)
        return last_mean[..., :0] if self.design.source == "none" else last_mean

    def boltzmann(self, q_values: Tensor, forbidden: Tensor | None) -> Tensor:
        return forbid(q_values / self.temperature, forbidden)

    def actor(self, observations: Any, mean_field: Tensor, forbidden: Tensor | None) -> Tensor:
        seen = mean_field if self.design.learning.actor_sees_mean_field else mean_field[..., :0]
        return forbid(self.networks["actor"](observations, seen), forbidden)

    def logits(self, observations: Any, last_mean: Tensor, forbidden: Tensor | None) -> Tensor:
        """The logits of the training policy, from o[t] and m[t-1]."""
        if self.design.rule == "q-learning":
            mean_field = self.mean_field(observations, last_mean)
            return self.boltzmann(self.networks["q_network"](observations, mean_field), forbidden)
        if self.design.learning.actor_sees_mean_field:
            last_mean = self.mean_field(observations, last_mean)
        return self.actor(observations, last_mean, forbidden)
