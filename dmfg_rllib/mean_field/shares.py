"""From counts of neighbours to a mean field: one distribution for each block."""

import numpy as np
import torch
from torch import Tensor

from dmfg_rllib.kernels.compiling import kernel


def shares_of(counts: np.ndarray, blocks: tuple[int, ...]) -> np.ndarray:
    """Float32 [..., width], from counts of the same shape. An empty block is uniform."""
    flat = counts.reshape(-1, counts.shape[-1])
    shares = np.empty(flat.shape, np.float32)
    write_shares(flat, np.arange(len(flat)), np.array(blocks), shares)
    return shares.reshape(counts.shape)


@kernel(nogil=True, error_model="numpy")
def write_shares(
    counts: np.ndarray, rows: np.ndarray, blocks: np.ndarray, shares: np.ndarray
) -> None:
    for row in rows:
        first = np.uint64(0)
        for size in blocks:
            stop, total = first + np.uint64(size), 0
            for column in range(first, stop):
                total += counts[row, column]
            share, floor = np.float32(1 / max(total, 1)), np.float32((total == 0) / size)
            for column in range(first, stop):
                shares[row, column] = np.float32(counts[row, column]) * share + floor
            first = stop


def uniform(blocks: tuple[int, ...], device: torch.device) -> Tensor:
    return torch.cat([torch.full([size], 1 / size, device=device) for size in blocks])
