"""Compiled loops over many MAgent2 engines, through the library's C interface.

Python would spend longer on the calls than the engine does on the game. Arrays are
[games, pieces]; a piece is a player, a deer or food, and group g holds the pieces from
`bounds[g]` up to `bounds[g + 1]`. The engine lists a group's pieces in that order, less those
that it has cleared away; `listed` mirrors that.
"""

from typing import Any

import numpy as np
from llvmlite import binding
from magent2.c_lib import _LIB
from numba import types

from dmfg_rllib.kernels.compiling import kernel
from dmfg_rllib.kernels.sparse import append_nonzeros, make_room

binding.load_library_permanently(_LIB._name)


def _c_function(name: str, *arguments: types.Type) -> Any:
    return types.ExternalFunction(name, types.int32(*arguments))


_ADDRESS, _GROUP = types.uintp, types.int32
_clear_dead = _c_function("gridworld_clear_dead", _ADDRESS)
_set_action = _c_function("env_set_action", _ADDRESS, _GROUP, _ADDRESS)
_step = _c_function("env_step", _ADDRESS, _ADDRESS)
_get_reward = _c_function("env_get_reward", _ADDRESS, _GROUP, _ADDRESS)
_get_info = _c_function("env_get_info", _ADDRESS, _GROUP, _ADDRESS, _ADDRESS)
_get_observation = _c_function("env_get_observation", _ADDRESS, _GROUP, _ADDRESS)

_ALIVE = np.frombuffer(b"alive\0", np.uint8)
_POSITION = np.frombuffer(b"pos\0", np.uint8)


@kernel(nogil=True)
def advance(
    engines: np.ndarray,
    moving: np.ndarray,
    age: np.ndarray,
    bounds: np.ndarray,
    actions: np.ndarray,
    listed: np.ndarray,
    alive: np.ndarray,
    positions: np.ndarray,
    rewards: np.ndarray,
) -> None:
    """Step the `moving` games. The fallen stay listed until the next step, as in MAgent2's own
    environments, whose minimaps count them."""
    pieces = actions.shape[1]
    numbers = np.empty(2 * pieces, np.int32)
    earned = np.empty(pieces, np.float32)
    survived = np.empty(pieces, np.bool_)
    for game in range(len(engines)):
        if not moving[game]:
            continue
        engine = engines[game]
        if age[game]:
            _clear_dead(engine)
        for group in range(len(bounds) - 1):
            at = 0
            for piece in range(bounds[group], bounds[group + 1]):
                listed[game, piece] = alive[game, piece]
                numbers[at] = actions[game, piece]
                at += listed[game, piece]
            _set_action(engine, group, numbers.ctypes.data)
        _step(engine, numbers.ctypes.data)
        for group in range(len(bounds) - 1):
            _get_reward(engine, group, earned.ctypes.data)
            _get_info(engine, group, _ALIVE.ctypes.data, survived.ctypes.data)
            _get_info(engine, group, _POSITION.ctypes.data, numbers.ctypes.data)
            at = 0
            for piece in range(bounds[group], bounds[group + 1]):
                if listed[game, piece]:
                    rewards[game, piece] = earned[at]
                    alive[game, piece] = survived[at]
                    positions[game, piece, 0] = numbers[2 * at]
                    positions[game, piece, 1] = numbers[2 * at + 1]
                    at += 1


@kernel(nogil=True)
def read_health(
    engines: np.ndarray,
    games: np.ndarray,
    group: int,
    listed: np.ndarray,
    views: np.ndarray,
    features: np.ndarray,
    column: int,
    health: np.ndarray,
) -> None:
    """Each piece's share of its hit points, which the engine shows only in its own view."""
    buffers = np.empty(2, np.uintp)
    buffers[0], buffers[1] = views.ctypes.data, features.ctypes.data
    for game in games:
        at = 0
        for piece in range(listed.shape[1]):
            if listed[game, piece]:
                if at == 0:  # only now: asking for an empty group reads out of bounds
                    _get_observation(engines[game], group, buffers.ctypes.data)
                health[game, piece] = views[at, column]
                at += 1


@kernel(nogil=True)
def observe_with_extras(
    engines: np.ndarray,
    group: int,
    listed: np.ndarray,
    views: np.ndarray,
    features: np.ndarray,
    tiled: np.ndarray,
    wanted: np.ndarray,
    start: np.ndarray,
    length: np.ndarray,
    index: np.ndarray,
    value: np.ndarray,
    used: int,
) -> int:
    """Append the sparse observations of one group's `wanted` pieces after `used` entries.

    `views` [pieces, cells * channels] and `features` [pieces, features] are room for the engine
    to write in. In each cell of `tiled` [cells, channels + extra] the last `extra` features are
    repeated, as MAgent2's own environments do.
    """
    buffers = np.empty(2, np.uintp)
    buffers[0], buffers[1] = views.ctypes.data, features.ctypes.data
    cells, depth = tiled.shape
    channels = views.shape[1] // cells
    room = make_room(tiled.size)
    for game in range(len(engines)):
        asked, at = False, -1
        for piece in range(wanted.shape[1]):
            at += listed[game, piece]
            if not wanted[game, piece]:
                continue
            # Only now: asking for an empty group reads out of bounds.
            if not asked:
                _get_observation(engines[game], group, buffers.ctypes.data)
                asked = True
            for cell in range(cells):
                for channel in range(channels):
                    tiled[cell, channel] = views[at, cell * channels + channel]
                for channel in range(channels, depth):
                    tiled[cell, channel] = features[at, channel - depth]
            start[game, piece] = used
            used = append_nonzeros(tiled.ravel(), index, value, used, room)
            length[game, piece] = used - start[game, piece]
    return used
