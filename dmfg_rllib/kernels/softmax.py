"""Softmax over the last axis, with a CPU kernel for when no gradient is needed.

Torch's own is slow on rows as short as ours, and wakes its other threads even for two of them.
"""

import numpy as np
import torch
from torch import Tensor

from dmfg_rllib.kernels.compiling import kernel


def is_traced() -> bool:
    """Whether torch is recording operations, and would take what NumPy computes for a constant."""
    return torch.compiler.is_compiling() or torch.jit.is_tracing()


def softmax(logits: Tensor) -> Tensor:
    if logits.requires_grad or not logits.is_cpu or is_traced():
        return logits.softmax(-1)
    given = logits.numpy()
    rows = _below_largest(given.reshape(-1, given.shape[-1]))
    _to_shares(np.exp(rows, out=rows))
    return torch.from_numpy(rows.reshape(given.shape))


@kernel(nogil=True)
def _below_largest(logits: np.ndarray) -> np.ndarray:
    rows = np.empty(logits.shape, logits.dtype)
    for row in range(len(rows)):
        largest = logits[row, 0]
        for column in range(rows.shape[1]):
            largest = logits[row, column] if logits[row, column] > largest else largest
        for column in range(rows.shape[1]):
            rows[row, column] = logits[row, column] - largest
    return rows


@kernel(nogil=True, error_model="numpy", fastmath={"reassoc"})
def _to_shares(rows: np.ndarray) -> None:
    for row in range(len(rows)):
        total = np.float32(0)
        for column in range(rows.shape[1]):
            total += rows[row, column]
        share = np.float32(1) / total
        for column in range(rows.shape[1]):
            rows[row, column] *= share
