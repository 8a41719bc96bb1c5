"""From logits to actions."""

from functools import cache

import numpy as np
import torch
from torch import Tensor

from dmfg_rllib.agents.devices import on_host
from dmfg_rllib.kernels.compiling import kernel
from dmfg_rllib.kernels.softmax import is_traced, softmax

# Finite, so that a forbidden action adds 0, not NaN, to entropies and expectations.
_IMPOSSIBLE = -1e30
# Divided by less than this, logits could overflow.
_LEAST_PLAIN_NOISE = 1e-3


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
        return logits / (noise if is_traced() else _scalar(noise))
    below_best = logits - logits.amax(-1, keepdim=True)
    return (below_best / max(noise, 1e-30)).clamp_min(_IMPOSSIBLE)


def sample(logits: Tensor, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """An action for each row of logits, and the probability that it had."""
    shape, probabilities = logits.shape[:-1], on_host(softmax(logits))
    rows = probabilities.reshape(-1, logits.shape[-1])
    actions, chosen = _draw(rows, rng.random(len(rows), np.float32))
    return actions.reshape(shape), chosen.reshape(shape)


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
