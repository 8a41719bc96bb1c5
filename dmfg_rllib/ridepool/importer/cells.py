"""Numbers and IDs, as people and spreadsheets write them."""

import re
from collections.abc import Callable
from decimal import Decimal
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dmfg_rllib.errors import InputError

_NUMBER = r"^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$"
_NUMERIC_ID = re.compile(r"\d{1,25}([.,]\d+)?([eE][+-]?\d\d?)?", re.ASCII)


def numbers(column: pa.Array) -> np.ndarray:
    """Floats, with NaN for each cell that is not a finite number. A comma is a decimal mark."""
    try:
        values = column.cast(pa.float64(), safe=False)
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        text = pc.replace_substring(column.cast(pa.string()), ",", ".")
        text = pc.replace_substring(text, "\N{MINUS SIGN}", "-")
        values = pc.if_else(pc.match_substring_regex(text, _NUMBER), text, None).cast(pa.float64())
    floats = values.to_numpy(zero_copy_only=False)
    return np.where(np.isfinite(floats), floats, np.nan)


def required_numbers(
    column: pa.Array, role: str, path: Path, low: float, high: float
) -> np.ndarray:
    values = numbers(column)
    for row in np.flatnonzero(~((low <= values) & (values <= high)))[:1]:
        raise InputError(
            f"{path}: {role} in data row {row + 1} is {shown(column, row)}, "
            f"not a number from {low:g} to {high:g}."
        )
    return values


def shown(column: pa.Array, row: int) -> str:
    """A cell, for a message."""
    text = column.slice(row, 1).cast(pa.string())[0].as_py()
    return "empty" if text is None else f"'{text[:40]}'"


def canonical_id(text: str) -> str:
    """One spelling for 12, 012, 12.0 and 1.2E+01."""
    if _NUMERIC_ID.fullmatch(text):
        return f"{Decimal(text.replace(',', '.')).normalize():f}"
    return text


def group_ids(column: pa.Array, role: str, path: Path) -> dict[str, list[int]]:
    """The rows of each ID. Every row must have one."""
    rows: dict[str, list[int]] = {}
    for row, text in enumerate(column.cast(pa.string()).to_pylist()):
        if text is None:
            raise InputError(f"{path}: {role} in data row {row + 1} is empty.")
        rows.setdefault(canonical_id(text), []).append(row)
    return rows


def index_ids(column: pa.Array, role: str, path: Path) -> dict[str, int]:
    """The row of each ID. Every row must have one of its own."""
    groups = group_ids(column, role, path)
    for name, (first, *others) in groups.items():
        if others:
            raise InputError(
                f"{path}: data rows {first + 1} and {others[0] + 1} are both {role} {name}."
            )
    return {name: row for name, (row,) in groups.items()}


def look_up(column: pa.Array, rows: dict[str, int]) -> np.ndarray:
    """The row of each cell's ID, or NaN."""
    return map_distinct(column.cast(pa.string()), lambda text: rows.get(canonical_id(text), np.nan))


def map_distinct(column: pa.Array, convert: Callable[[str], float]) -> np.ndarray:
    """Convert each distinct text only once. A null gives NaN."""
    encoded = column.dictionary_encode()
    values = np.array([*map(convert, encoded.dictionary.to_pylist()), np.nan])
    return values[encoded.indices.fill_null(-1).to_numpy()]
