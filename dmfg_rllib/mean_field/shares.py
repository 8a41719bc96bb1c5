"""Mean fields as tensors: one distribution for each block."""

import numpy as np
import torch
from torch import Tensor

from dmfg_rllib.kernels.compiling import kernel
from dmfg_rllib.kernels.intrinsics import prefetch


def mean_of(counts: np.ndarray, blocks: tuple[int, ...], rows: np.ndarray | None = None) -> Tensor:
    """Neighbours' counts [..., width] as a distribution in each block: uniform if it is empty.

    With `rows`, numbers into the flattened first axes, only those: [*rows, width].
    """
    flat = counts.reshape(-1, counts.shape[-1])
    if rows is None:
        rows = np.arange(len(flat)).reshape(counts.shape[:-1])
    means = _normalise(flat, rows.ravel(), np.array(blocks))
    return torch.from_numpy(means.reshape(*rows.shape, flat.shape[1]))


@kernel(nogil=True, error_model="numpy")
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


def uniform(blocks: tuple[int, ...], device: torch.device) -> Tensor:
    return torch.cat([torch.full([size], 1 / size, device=device) for size in blocks])
