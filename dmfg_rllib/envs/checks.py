"""What an array game hands over, checked: kernels would take a wrong index without a word."""

from typing import Any

import numpy as np

from dmfg_rllib.envs.spec import GameSpec
from dmfg_rllib.errors import InputError, TrainingError
from dmfg_rllib.kernels.sparse import Rows


def shaped(values: Any, dtype: Any, shape: tuple[int, ...], what: str) -> np.ndarray:
    """A copy, so that the game may go on writing in its own."""
    array = np.array(values, dtype, order="C")
    if array.shape != shape:
        raise InputError(f"The game's {what} have the shape {array.shape}, not {shape}.")
    return array


def require_finite(values: np.ndarray, spec: GameSpec, what: str) -> None:
    if not np.isfinite(values).all():
        agent = spec.agents[np.argwhere(~np.isfinite(values))[0, 1]]
        raise TrainingError(f"The game's {what} for '{agent}' are NaN or infinite.")


def require_below(values: np.ndarray, limits: np.ndarray, spec: GameSpec, what: str) -> None:
    """`values` are int32 [games, agents], and `limits` uint32 [agents]."""
    if (outside := values.view(np.uint32) >= limits).any():  # the negative ones too
        game, seat = np.argwhere(outside)[0]
        raise InputError(
            f"The {what} {values[game, seat]} lies outside the {what} space of "
            f"'{spec.agents[seat]}', which is 0 to {limits[seat] - 1}."
        )


def require_sound(rows: Rows, shape: tuple[int, ...], spec: GameSpec) -> None:
    shaped(rows.length, None, shape, "sparse observations")
    inputs = max(kind.inputs for kind in spec.kinds)
    if rows.index.max(initial=0) >= inputs or (rows.start + rows.length).max() > len(rows.value):
        raise InputError(f"The game's sparse rows reach beyond their values or {inputs} inputs.")
    if not np.isfinite(rows.value).all():
        raise TrainingError("The game's sparse observations are NaN or infinite.")
