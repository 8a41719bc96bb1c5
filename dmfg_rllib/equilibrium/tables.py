"""Users' tables as checked arrays. Every refusal names the entry at fault."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from dmfg_rllib.errors import InputError

Floats = NDArray[np.float64]
Kernel = Any
"""Transition probabilities [states * actions, states]: a NumPy array or a SciPy CSR array."""

ROW_SUM_TOLERANCE = 1e-6  # loose enough for tables made in single precision


class Axis(NamedTuple):
    """One axis of a table: what it counts, and the name of each position."""

    noun: str
    labels: Sequence[str] | range


def numbers(value: Any, axes: Sequence[Axis], what: str) -> Floats:
    """A copy of `value`, with one finite number for each combination of the axes."""
    shape = tuple([len(axis.labels) for axis in axes])
    try:
        table = np.array(value, dtype=np.float64)
    except (TypeError, ValueError):
        table = None
    if table is None or table.shape != shape:
        found = "" if table is None else f", not {table.shape}"
        nouns = ", ".join(f"{axis.noun}s" for axis in axes)
        raise InputError(
            f"{what} must be numbers of shape {shape} [{nouns}]{found}{_misfit(value, axes)}."
        )
    finite = np.isfinite(table)
    if np.count_nonzero(finite) < table.size:
        index = np.argwhere(~finite)[0]
        raise InputError(f"{what}: the entry for {_place(axes, index)} is {table[*index]}.")
    return table


def distributions(value: Any, axes: Sequence[Axis], what: str) -> Floats:
    """A copy of `value`, whose last axis holds probability distributions."""
    table = numbers(value, axes, what)
    if table.min() < 0:
        index = np.argwhere(table < 0)[0]
        raise _not_a_probability(table[*index], axes, index, what)
    _check_sums(table.sum(axis=-1), axes, what)
    return table


def kernel(value: Any, axes: Sequence[Axis], what: str) -> Kernel:
    """A copy of the transitions `value`, dense [S, A, S] or sparse [S * A, S], as [S * A, S]."""
    states, actions = len(axes[0].labels), len(axes[1].labels)
    if not sparse.issparse(value):
        return distributions(value, axes, what).reshape(states * actions, states)
    if value.shape != (states * actions, states):
        raise InputError(
            f"{what} must have shape {(states * actions, states)} when sparse, not {value.shape}: "
            f"row `state * {actions} + action` is the distribution of the next state."
        )
    matrix = sparse.csr_array(value, dtype=np.float64, copy=True)
    wrong = np.flatnonzero(~(matrix.data >= 0))  # written this way to catch NaN too
    if wrong.size:
        row = int(np.searchsorted(matrix.indptr, wrong[0], side="right")) - 1
        index = (*divmod(row, actions), matrix.indices[wrong[0]])
        raise _not_a_probability(matrix.data[wrong[0]], axes, index, what)
    _check_sums(matrix.sum(axis=1).reshape(states, actions), axes, what)
    return matrix


def _check_sums(sums: Floats, axes: Sequence[Axis], what: str) -> None:
    wrong = np.abs(sums - 1) > ROW_SUM_TOLERANCE
    if np.count_nonzero(wrong):
        index = np.argwhere(wrong)[0]
        place = f" for {_place(axes, index)}" if len(index) else ""
        raise InputError(f"{what}: the probabilities{place} sum to {sums[*index]:.8g}, not 1.")


def _not_a_probability(entry: float, axes: Sequence[Axis], index: Any, what: str) -> InputError:
    return InputError(f"{what}: the probability for {_place(axes, index)} is {entry:.8g}.")


def _place(axes: Sequence[Axis], index: Any) -> str:
    return ", ".join(
        f"{axis.noun} {axis.labels[i]!r}" for axis, i in zip(axes, index, strict=False)
    )


def _misfit(value: Any, axes: Sequence[Axis], index: tuple[int, ...] = ()) -> str:
    """The first place where nested lists or an array depart from the axes, or ''."""
    if sparse.issparse(value):
        return ": it is sparse"
    place = _place(axes, index) or "it"
    is_list = isinstance(value, list | tuple | np.ndarray) and np.iterable(value)
    if len(index) == len(axes):
        is_number = not is_list and isinstance(value, int | float | np.number | np.ndarray)
        return "" if is_number else f": {place} is not a single number"
    axis = axes[len(index)]
    if not is_list or len(value) < len(axis.labels):
        missing = (*index, len(value) if is_list else 0, *[0] * len(axes))
        return f": nothing is given for {_place(axes, missing)}"
    if len(value) > len(axis.labels):
        return f": {place} has {len(value)} {axis.noun}s"
    found = (_misfit(entry, axes, (*index, i)) for i, entry in enumerate(value))
    return next(filter(None, found), "")
