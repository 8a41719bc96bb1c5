"""Observations in units of each policy's own, so that their scale and offset do not matter.

For one input x, which is not zero in a share p of the policy's observations:

    shift     = max(2 p - 1, 0) mean(x | x != 0)
    deviation = sqrt(mean((x - shift)^2) / p)
    x'        = clip((x - shift) / deviation, -limit, limit)

An input that is never zero gets mean 0 and deviation 1. One that is mostly zero is only scaled, so
sparse rows stay sparse and a one-hot stays as it is. One that has never varied gives the sign of
x - shift. Arrays are [policies, inputs], and `limit` is [policies, 1].
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from dmfg_rllib.kernels.compiling import kernel
from dmfg_rllib.kernels.sparse import Rows

_LIMIT = 10


class ObservationUnits(NamedTuple):
    observation_shift: np.ndarray
    observation_deviation: np.ndarray
    observation_limit: np.ndarray

    @staticmethod
    def unknown(policies: int, inputs: int) -> "ObservationUnits":
        shift, deviation = np.zeros((2, policies, inputs), np.float32)
        return ObservationUnits(shift, deviation, np.full((policies, 1), _LIMIT, np.float32))

    @staticmethod
    def unchanging(inputs: int) -> "ObservationUnits":
        """One policy's, which leave observations as they are."""
        zeros, largest = np.zeros(inputs, np.float32), np.finfo(np.float32).max
        return ObservationUnits(zeros, zeros + 1, np.array([largest]))

    def standardise(self, rows: Rows, members: np.ndarray, sizes: np.ndarray) -> Rows:
        """`sizes` [members] says how many of the rows belong to each member in turn."""
        entries = (rows.start.ravel(), rows.length.ravel(), rows.index, rows.value)
        start, length, index, value = _standardise(*self, members, sizes, *entries)
        return Rows(start.reshape(rows.start.shape), length.reshape(rows.start.shape), index, value)


def standardise_dense(inputs: Tensor, shift: Tensor, deviation: Tensor, limit: Tensor) -> Tensor:
    """The plain form, for one policy."""
    difference = inputs - shift
    scaled = difference / torch.where(deviation > 0, deviation, 1)
    return torch.where(deviation > 0, scaled.minimum(limit).maximum(-limit), difference.sign())


class ObservationMoments:
    """Of the entries that are not zero: how many, their mean, and their squared distances to it."""

    def __init__(self, policies: int, inputs: int) -> None:
        self._rows, self._moments = np.zeros((policies, 1)), np.zeros((policies, 3, inputs))
        self.state = {"observations.rows": self._rows, "observations.moments": self._moments}

    def add(self, rows: Rows, sizes: np.ndarray) -> None:
        self._rows[:, 0] += sizes
        _accumulate(self._moments, sizes, rows.start, rows.length, rows.index, rows.value)

    def write_to(self, units: ObservationUnits) -> None:
        _derive(self._rows, self._moments, units.observation_shift, units.observation_deviation)


@kernel(nogil=True, error_model="numpy")
def _accumulate(
    moments: np.ndarray,
    sizes: np.ndarray,
    start: np.ndarray,
    length: np.ndarray,
    index: np.ndarray,
    value: np.ndarray,
) -> None:
    """Welford's update, which loses nothing to a large offset."""
    end = 0
    for policy in range(len(sizes)):
        count, mean, squares = moments[policy, 0], moments[policy, 1], moments[policy, 2]
        begin, end = end, end + sizes[policy]
        for row in range(begin, end):
            for entry in range(start[row], start[row] + length[row]):
                column, surprise = index[entry], value[entry] - mean[index[entry]]
                count[column] += 1
                mean[column] += surprise / count[column]
                squares[column] += surprise * (value[entry] - mean[column])


@kernel(nogil=True, error_model="numpy")
def _derive(
    rows: np.ndarray, moments: np.ndarray, shift: np.ndarray, deviation: np.ndarray
) -> None:
    for policy in range(len(rows)):
        seen = rows[policy, 0]
        for column in range(shift.shape[1]):
            count, mean = moments[policy, 0, column], moments[policy, 1, column]
            if count > 0:
                moved = max(2 * count / seen - 1, 0.0) * mean
                more = count * (mean - moved) ** 2 + (seen - count) * moved**2
                shift[policy, column] = moved
                deviation[policy, column] = np.sqrt((moments[policy, 2, column] + more) / count)


@kernel(nogil=True, error_model="numpy")
def _scaled(difference: float, deviation: float, limit: float) -> float:
    return min(max(difference / deviation, -limit), limit) if deviation else np.sign(difference)


@kernel(nogil=True)
def _standardise(
    shifts: np.ndarray,
    deviations: np.ndarray,
    limits: np.ndarray,
    members: np.ndarray,
    sizes: np.ndarray,
    start: np.ndarray,
    length: np.ndarray,
    index: np.ndarray,
    value: np.ndarray,
) -> tuple[np.ndarray, ...]:
    """A new row starts with all the shifted inputs, since for them a zero is an entry too."""
    room = length.sum()
    for at, member in enumerate(members):
        room += sizes[at] * np.count_nonzero(shifts[member])
    new_start, new_length = np.empty(len(start), np.int64), np.empty(len(start), np.int64)
    new_index, new_value = np.empty(room, index.dtype), np.empty(room, np.float32)
    shifted, place = np.empty(shifts.shape[1], np.int64), np.empty(shifts.shape[1], np.int64)
    at_zero, used, end = np.empty(shifts.shape[1], np.float32), 0, 0
    for at, member in enumerate(members):
        shift, deviation, limit, count = shifts[member], deviations[member], limits[member, 0], 0
        for column in range(len(shift)):
            if shift[column]:
                shifted[count], place[column] = column, count
                at_zero[count] = _scaled(-shift[column], deviation[column], limit)
                count += 1
        begin, end = end, end + sizes[at]
        for row in range(begin, end):
            first = new_start[row] = used
            for number in range(count):
                new_index[used], new_value[used] = shifted[number], at_zero[number]
                used += 1
            for entry in range(start[row], start[row] + length[row]):
                column = index[entry]
                scaled = _scaled(value[entry] - shift[column], deviation[column], limit)
                if shift[column]:
                    new_value[first + place[column]] = scaled
                else:
                    new_index[used], new_value[used] = column, scaled
                    used += 1
            new_length[row] = used - first
    return new_start, new_length, new_index[:used], new_value[:used]
