"""The CPU kernel of stacked `networks.mlp`, and its gradient.

It takes one policy and a tile of rows at a time through all the layers, so they stay in the cache,
and it reads weights and sparse observations where they lie.

A policy's weights are one vector: the observation's weight, then each layer's weight and bias, the
first of which takes the mean field. `widths` is (inputs, mean field, hidden layers..., outputs).
"""

from dataclasses import dataclass
from typing import Any

import numba
import numpy as np
import torch
from torch import Tensor

from dmfg_rllib.kernels.compiling import kernel
from dmfg_rllib.kernels.intrinsics import ONLY_FOR_KERNELS, RUN, add_product, load, prefetch, store
from dmfg_rllib.kernels.stacked_rows import StackedRows

_TILE = 128


@dataclass(slots=True)
class SparseMlp:
    """The gradient is added straight to `weights.grad`, and passed on to the mean field."""

    weights: Tensor  # [policies, numbers]
    array: np.ndarray  # the same memory
    widths: np.ndarray
    members: np.ndarray

    def __call__(self, observations: StackedRows, mean_field: Tensor) -> Tensor:
        rows = observations.rows
        mean = np.ascontiguousarray(mean_field.numpy(force=True)).reshape(
            rows.start.size, self.widths[1]
        )
        entries = (rows.start.ravel(), rows.length.ravel(), rows.index, rows.value)
        arguments = (self.array, self.widths, self.members, observations.sizes, *entries, mean)
        if torch.is_grad_enabled() and self.weights.requires_grad:
            outputs = _Differentiable.apply(self.weights, mean_field, arguments)
            return outputs.unflatten(0, observations.shape)
        outputs, _ = _forward(*arguments, False)
        return torch.from_numpy(outputs.reshape(*observations.shape, self.widths[-1]))


class _Differentiable(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, weights: Tensor, mean_field: Tensor, arguments: tuple) -> Tensor:
        outputs, ctx.hidden = _forward(*arguments, True)
        ctx.weights, ctx.arguments, ctx.mean_shape = weights, arguments, mean_field.shape
        return torch.from_numpy(outputs)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[None, Tensor | None, None]:
        upstream, wanted = gradients[0].contiguous().numpy(), ctx.needs_input_grad[1]
        of_mean = np.empty((len(upstream) * wanted, ctx.mean_shape[-1]), np.float32)
        _backward(*ctx.arguments, ctx.hidden, upstream, ctx.weights.grad.numpy(), of_mean)
        return None, torch.from_numpy(of_mean).view(ctx.mean_shape) if wanted else None, None


_kernel: Any = kernel(nogil=True, fastmath={"contract"})
_part: Any = numba.njit(fastmath={"contract"}, **ONLY_FOR_KERNELS)


@_part
def _matrix(vector: np.ndarray, first: int, rows: int, columns: int) -> np.ndarray:
    return vector[first : first + rows * columns].reshape(rows, columns)


@_part
def _fetch(
    own: np.ndarray,
    widths: np.ndarray,
    start: np.ndarray,
    length: np.ndarray,
    index: np.ndarray,
    value: np.ndarray,
) -> None:
    """Bring in some rows' entries, and the rows of the observation's weight that they need."""
    entries, table = 0, widths[0] * widths[2]
    for row in range(len(start)):
        prefetch(index, start[row], length[row])
        prefetch(value, start[row], length[row])
        entries += length[row]
    if entries > 2 * widths[0]:
        prefetch(own, np.int64(0), table)
    elif entries:
        for row in range(len(start)):
            for entry in range(start[row], start[row] + length[row]):
                prefetch(own, index[entry] * widths[2], widths[2])


@_kernel
def _forward(
    weights: np.ndarray,
    widths: np.ndarray,
    members: np.ndarray,
    sizes: np.ndarray,
    start: np.ndarray,
    length: np.ndarray,
    index: np.ndarray,
    value: np.ndarray,
    mean: np.ndarray,
    keep: bool,
) -> tuple[np.ndarray, np.ndarray]:
    """Each tile's hidden layers lie end to end in `hidden`, at the tile's own place if kept."""
    last, units, end = len(widths) - 1, 0, 0
    for layer in range(2, last):
        units += widths[layer]
    outputs = np.empty((len(start), widths[last]), np.float32)
    hidden = np.empty(units * (len(start) if keep else min(len(start), _TILE)), np.float32)
    for at in range(len(members)):
        begin, end = end, end + sizes[at]
        own = weights[members[at]]
        _fetch(own, widths, start[begin:end], length[begin:], index, value)
        for first in range(begin, end, _TILE):
            rows = min(_TILE, end - first)
            place, offset = keep * units * first, widths[0] * widths[2]
            inputs = mean[first : first + rows]
            for layer in range(2, last + 1):
                height, width = widths[layer - 1], widths[layer]
                if layer < last:
                    result = _matrix(hidden, place, rows, width)
                else:
                    result = outputs[first : first + rows]
                np.dot(inputs, _matrix(own, offset, height, width), result)
                if layer == 2:
                    table = _matrix(own, np.int64(0), widths[0], width)
                    _gather(start[first:], length[first:], index, value, table, result)
                offset += height * width
                _activate(result, own[offset : offset + width], 0.0 if layer < last else -np.inf)
                inputs, place, offset = result, place + rows * width, offset + width
    return outputs, hidden


@_part
def _activate(result: np.ndarray, bias: np.ndarray, floor: float) -> None:
    """result = max(result + bias, floor). NaN stays NaN."""
    least = np.float32(floor)
    for row in range(len(result)):
        for unit in range(len(bias)):
            total = result[row, unit] + bias[unit]
            result[row, unit] = least if total < least else total


@_part
def _gather(
    start: np.ndarray,
    length: np.ndarray,
    index: np.ndarray,
    value: np.ndarray,
    table: np.ndarray,
    result: np.ndarray,
) -> None:
    """result[row] += value * table[index], for each entry of each row."""
    width = result.shape[1]
    for row in range(len(result)):
        first, stop = np.uint64(start[row]), np.uint64(start[row] + length[row])
        for unit in range(0, width - RUN + 1, RUN):
            total = load(result, row, unit)
            for entry in range(first, stop):
                total = add_product(total, value[entry], load(table, index[entry], unit))
            store(result, row, unit, total)
        for entry in range(first, stop if width % RUN else first):
            for unit in range(np.uint64(width - width % RUN), np.uint64(width)):
                result[row, unit] += value[entry] * table[index[entry], unit]


@_kernel
def _backward(
    weights: np.ndarray,
    widths: np.ndarray,
    members: np.ndarray,
    sizes: np.ndarray,
    start: np.ndarray,
    length: np.ndarray,
    index: np.ndarray,
    value: np.ndarray,
    mean: np.ndarray,
    hidden: np.ndarray,
    upstream: np.ndarray,
    gradients: np.ndarray,
    of_mean: np.ndarray,
) -> None:
    """From the last layer to the first: dW += x' g, db += sum g, and g = (g W') [x > 0]. The
    mean field's gradient goes to `of_mean`, unless that is empty."""
    last, end = len(widths) - 1, 0
    units, numbers = len(hidden) // len(start), widths[0] * widths[2]
    for layer in range(2, last + 1):
        numbers += (widths[layer - 1] + 1) * widths[layer]
    for at in range(len(members)):
        begin, end = end, end + sizes[at]
        own, gradient = weights[members[at]], gradients[members[at]]
        _fetch(gradient, widths, start[begin:end], length[begin:], index, value)
        for first in range(begin, end, _TILE):
            rows = min(_TILE, end - first)
            place, offset = units * (first + rows), numbers
            error = upstream[first : first + rows]
            for layer in range(last, 1, -1):
                height, width = widths[layer - 1], widths[layer]
                offset, place = offset - (height + 1) * width, place - rows * height
                if layer > 2:
                    inputs = _matrix(hidden, place, rows, height)
                else:
                    inputs = mean[first : first + rows]
                _add_layer(inputs, error, _matrix(gradient, offset, height + 1, width))
                if layer > 2:
                    error = np.dot(error, _transposed(_matrix(own, offset, height, width)))
                    _keep_active(error, inputs)
                elif of_mean.size:
                    weight = _transposed(_matrix(own, offset, height, width))
                    np.dot(error, weight, of_mean[first : first + rows])
            table = _matrix(gradient, np.int64(0), widths[0], widths[2])
            _scatter(start[first:], length[first:], index, value, error, table)


@_part
def _transposed(matrix: np.ndarray) -> np.ndarray:
    """A copy, because BLAS has no quick path for small products with a transposed right side."""
    result = np.empty((matrix.shape[1], len(matrix)), np.float32)
    for row in range(len(matrix)):
        for column in range(len(result)):
            result[column, row] = matrix[row, column]
    return result


@_part
def _add_layer(inputs: np.ndarray, error: np.ndarray, gradient: np.ndarray) -> None:
    """The last row of `gradient` is the bias's."""
    change = np.dot(inputs.T, error)
    for row in range(len(change)):
        for unit in range(change.shape[1]):
            gradient[row, unit] += change[row, unit]
    bias = gradient[-1]
    for row in range(len(error)):
        for unit in range(len(bias)):
            bias[unit] += error[row, unit]


@_part
def _keep_active(error: np.ndarray, outputs: np.ndarray) -> None:
    for row in range(len(error)):
        for unit in range(error.shape[1]):
            error[row, unit] *= np.float32(outputs[row, unit] > 0)


@_part
def _scatter(
    start: np.ndarray,
    length: np.ndarray,
    index: np.ndarray,
    value: np.ndarray,
    error: np.ndarray,
    table: np.ndarray,
) -> None:
    """table[index] += value * error[row], for each entry of each row."""
    width = error.shape[1]
    for row in range(len(error)):
        first, stop = np.uint64(start[row]), np.uint64(start[row] + length[row])
        for unit in range(0, width - RUN + 1, RUN):
            own = load(error, row, unit)
            for entry in range(first, stop):
                total = add_product(load(table, index[entry], unit), value[entry], own)
                store(table, index[entry], unit, total)
        for entry in range(first, stop if width % RUN else first):
            for unit in range(np.uint64(width - width % RUN), np.uint64(width)):
                table[index[entry], unit] += value[entry] * error[row, unit]
