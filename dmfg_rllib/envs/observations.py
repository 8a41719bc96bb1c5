"""From a game's own observations to the sparse rows that networks take."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from dmfg_rllib.envs.checks import shaped
from dmfg_rllib.envs.spaces import encode
from dmfg_rllib.envs.spec import GameSpec
from dmfg_rllib.errors import InputError, TrainingError
from dmfg_rllib.kernels.sparse import Rows


@contextmanager
def blaming(who: object) -> Iterator[None]:
    try:
        yield
    except (ValueError, KeyError, IndexError, TypeError) as error:
        reason = f"{error} is missing" if isinstance(error, KeyError) else error
        raise InputError(
            f"The game's observation or info for '{who}' is wrong: {reason}"
        ) from error


def dense_views(spec: GameSpec, kind_of: np.ndarray, games: int, seen: Any) -> list[np.ndarray]:
    """For each kind [games, its agents, ...], from one array for all or from a dict by kind."""
    views = []
    for number, kind in enumerate(spec.kinds):
        own, shape = kind_of == number, kind.observation_space.shape or ()
        if isinstance(seen, dict):
            what = f"observations of '{kind.name}'"
            views.append(shaped(seen.get(kind.name), None, (games, int(own.sum()), *shape), what))
        else:
            views.append(shaped(seen, None, (games, len(own), *shape), "observations")[:, own])
    return views


def dense_rows(
    spec: GameSpec, kind_of: np.ndarray, wanted: np.ndarray, pick: Callable[[int, np.ndarray], Any]
) -> Rows:
    """`pick(kind, its seats as a mask)` lists that kind's wanted observations, game by game."""
    start, length = np.zeros((2, *wanted.shape), np.int64)
    parts: list[Rows] = []
    for number, kind in enumerate(spec.kinds):
        seats, dense = kind_of == number, np.zeros((0, kind.inputs), np.float32)
        if (own := wanted & seats).any():
            seen = pick(number, seats)
            with blaming(kind.name):
                dense = encode(kind.observation_space, seen)
            if not np.isfinite(dense).all():
                raise TrainingError(f"An observation of '{kind.name}' is NaN or infinite.")
        rows = Rows.from_dense(dense)
        start[own], length[own] = rows.start + sum(len(part.index) for part in parts), rows.length
        parts.append(rows)
    index = np.concatenate([part.index for part in parts])
    return Rows(start, length, index, np.concatenate([part.value for part in parts]))
