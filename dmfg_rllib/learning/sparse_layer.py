"""The product of sparse observations with stacked first-layer weights, and its gradient."""

from functools import cached_property
from typing import Any

import numba
import numpy as np
import torch
from torch import Tensor

from dmfg_rllib.sparse import Rows


class StackedRows:
    """Observations [members, samples, inputs] of some members of a stack.

    `rows @ weight` takes the whole stack's weight [policies, inputs, outputs], so no slice of it
    is copied, and gives [members, samples, outputs]. The gradient goes straight into
    `weight.grad`, and touches only the inputs that were not zero.
    """

    def __init__(self, rows: Rows, members: np.ndarray, inputs: int) -> None:
        self._rows, self._members, self._inputs = rows, members, inputs

    @cached_property
    def dense(self) -> Tensor:
        return torch.from_numpy(self._rows.dense(self._inputs))

    @cached_property
    def _bags(self) -> Rows:
        """The entries in order, each indexing a row of a weight seen as [-1, outputs]."""
        return self._rows.packed(np.int64, shift=self._members[:, None] * self._inputs)

    def __matmul__(self, weight: Tensor) -> Tensor:
        if torch.is_grad_enabled() and weight.requires_grad:
            return _Product.apply(weight, self._bags)
        return _multiply(weight, self._bags)


def _multiply(weight: Tensor, bags: Rows) -> Tensor:
    index, start, value = map(torch.from_numpy, (bags.index, bags.start.ravel(), bags.value))
    table = weight.detach().flatten(0, 1)
    product = torch.embedding_bag(table, index, start, per_sample_weights=value)[0]
    return product.view(*bags.start.shape, -1)


class _Product(torch.autograd.Function):
    """Torch's own gradient of `embedding_bag` sorts the entries and fills a whole new table."""

    @staticmethod
    def forward(ctx: Any, weight: Tensor, bags: Rows) -> Tensor:
        ctx.weight, ctx.bags = weight, bags
        return _multiply(weight, bags)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[None, None]:
        weight, bags = ctx.weight, ctx.bags
        if weight.grad is None:
            weight.grad = torch.zeros_like(weight)
        upstream, table = gradients[0].contiguous().flatten(0, 1), weight.grad.flatten(0, 1)
        _scatter(bags.length.ravel(), bags.index, bags.value, upstream.numpy(), table.numpy())
        return None, None


@numba.njit(cache=True, nogil=True, fastmath={"contract"})
def _scatter(
    length: np.ndarray,
    index: np.ndarray,
    value: np.ndarray,
    upstream: np.ndarray,
    table: np.ndarray,
) -> None:
    """table[index] += value * upstream[row], for each entry of each row."""
    width, entry = upstream.shape[1], 0
    # A copy, so that the compiler knows that writing to the table leaves it alone.
    gradient = np.empty(width, np.float32)
    for row in range(len(length)):
        for unit in range(width):
            gradient[unit] = upstream[row, unit]
        for _ in range(length[row]):
            column, amount = np.uint64(index[entry]), value[entry]
            for unit in range(width):
                table[column, unit] += amount * gradient[unit]
            entry += 1
