"""Observations as sparse rows: the one form they take from the game to the first layer."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from dmfg_rllib.kernels.compiling import kernel
from dmfg_rllib.kernels.intrinsics import prefetch


def index_type(width: int) -> type[np.unsignedinteger]:
    return np.uint16 if width <= 2**16 else np.uint32


@dataclass(frozen=True, slots=True)
class Rows:
    """An array of sparse vectors. `start` and `length` have the array's shape.

    They point into `index` and `value`, so selecting or reordering rows copies no entries.
    """

    start: np.ndarray  # int64
    length: np.ndarray  # int64
    index: np.ndarray  # of `index_type`
    value: np.ndarray  # float32

    @staticmethod
    def in_order(length: np.ndarray, index: np.ndarray, value: np.ndarray) -> "Rows":
        """Rows whose entries follow each other without gaps."""
        length = length.astype(np.int64)
        return Rows(length.cumsum().reshape(length.shape) - length, length, index, value)

    @staticmethod
    def from_dense(dense: np.ndarray) -> "Rows":
        """The non-zero entries along the last axis."""
        *shape, width = dense.shape
        flat = np.ascontiguousarray(dense, np.float32).reshape(-1, width)
        start, length, index, value = _sparsify(flat, np.empty(flat.size, index_type(width)))
        return Rows(start.reshape(shape), length.reshape(shape), index, value)

    @staticmethod
    def stack(parts: Sequence["Rows"]) -> "Rows":
        """Parts of one shape, along a new first axis."""
        shifts = np.cumsum([0] + [len(part.index) for part in parts[:-1]])
        return Rows(
            np.stack([part.start + shift for part, shift in zip(parts, shifts, strict=True)]),
            np.stack([part.length for part in parts]),
            np.concatenate([part.index for part in parts]),
            np.concatenate([part.value for part in parts]),
        )

    def __getitem__(self, key: Any) -> "Rows":
        return Rows(self.start[key], self.length[key], self.index, self.value)

    def take(self, flat: np.ndarray) -> "Rows":
        """Rows by their numbers in the flattened array."""
        return Rows(self.start.take(flat), self.length.take(flat), self.index, self.value)

    def copy_to(self, target: "Rows", shift: np.ndarray | int = 0) -> None:
        """Write the entries where `target` points, with each row's `shift` added to its indices."""
        shifts = np.zeros_like(self.start) + shift
        source = (self.start.ravel(), self.length.ravel(), self.index, self.value, shifts.ravel())
        _copy(*source, target.start.ravel(), target.index, target.value)

    def packed(self, dtype: type | None = None, shift: np.ndarray | int = 0) -> "Rows":
        """A copy that holds only these rows' entries, in order."""
        size = self.length.sum()
        index, value = np.empty(size, dtype or self.index.dtype), np.empty(size, np.float32)
        rows = Rows.in_order(self.length, index, value)
        self.copy_to(rows, shift)
        return rows

    def dense(self, width: int) -> np.ndarray:
        rows = self.packed()
        dense = np.zeros((rows.length.size, width), np.float32)
        dense[np.repeat(np.arange(len(dense)), rows.length.ravel()), rows.index] = rows.value
        return dense.reshape(*rows.length.shape, width)


def take_rows(array: np.ndarray, numbers: np.ndarray) -> np.ndarray:
    """From [..., k] to [*numbers, k], by the rows' numbers in the flattened first axes."""
    rows = _take(array.reshape(-1, array.shape[-1]), numbers.ravel())
    return rows.reshape(*numbers.shape, array.shape[-1])


@kernel(nogil=True)
def _take(table: np.ndarray, numbers: np.ndarray) -> np.ndarray:
    width = table.shape[1]
    rows = np.empty((len(numbers), width), table.dtype)
    for at, number in enumerate(numbers):
        prefetch(table[numbers[min(at + 16, len(numbers) - 1)]], 0, width)
        for column in range(width):
            rows[at, column] = table[number, column]
    return rows


@kernel(nogil=True)
def make_room(width: int) -> tuple[np.ndarray, np.ndarray]:
    """What `append_nonzeros` needs for vectors of one width."""
    return np.zeros(width // 8 + 1, np.uint64), np.empty(width // 8 + 1, np.uint32)


@kernel(nogil=True)
def append_nonzeros(
    dense: np.ndarray,
    index: np.ndarray,
    value: np.ndarray,
    used: int,
    room: tuple[np.ndarray, np.ndarray],
) -> int:
    """Append a vector's non-zero entries after the first `used`. NaN counts as zero."""
    # Flags are set with vector instructions and read eight at a time. The other two loops always
    # write, and move on only after a hit, which leaves no branch to mispredict.
    words, busy = room
    flags = words.view(np.uint8)
    for column in range(len(dense)):
        flags[column] = abs(dense[column]) > 0
    hits = np.uint64(0)
    for word in range(len(words)):
        busy[hits] = word
        hits += np.uint64(words[word] != 0)
    at = np.uint64(used)
    for hit in range(hits):
        first = np.uint64(8 * busy[hit])
        for column in range(first, min(first + np.uint64(8), np.uint64(len(dense)))):
            index[at], value[at] = column, dense[column]
            at += flags[column]
    return np.int64(at)  # type: ignore[return-value]


@kernel(nogil=True)
def _sparsify(dense: np.ndarray, index: np.ndarray) -> tuple[np.ndarray, ...]:
    start, length = np.empty(len(dense), np.int64), np.empty(len(dense), np.int64)
    value, used, room = np.empty(dense.size, np.float32), 0, make_room(dense.shape[1])
    for row in range(len(dense)):
        start[row], used = used, append_nonzeros(dense[row], index, value, used, room)
        length[row] = used - start[row]
    return start, length, index[:used].copy(), value[:used].copy()


@kernel(nogil=True)
def _copy(
    start: np.ndarray,
    length: np.ndarray,
    index: np.ndarray,
    value: np.ndarray,
    shift: np.ndarray,
    new_start: np.ndarray,
    new_index: np.ndarray,
    new_value: np.ndarray,
) -> None:
    for row in range(len(start)):
        source, target = np.uint64(start[row]), np.uint64(new_start[row])
        for entry in range(np.uint64(length[row])):
            new_index[target + entry] = index[source + entry] + shift[row]
            new_value[target + entry] = value[source + entry]
