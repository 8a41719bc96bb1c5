"""Local views as sparse rows, straight from where the pieces stand.

They equal the engine's own views, which take several times longer to fill and to search for their
few entries. Minimaps and extra features still come from the engine.
"""

import numpy as np

from dmfg_rllib.envs.grid.rules import GridRules, offsets_within
from dmfg_rllib.kernels.compiling import kernel

# What a cell of the board holds. A piece is its number plus `_FIRST_PIECE`.
_EMPTY, _WALL, _FIRST_PIECE = 0, 1, 2


class Views:
    """One board serves all games in turn. Its margin lets a view reach beyond the outer wall."""

    def __init__(self, settings: GridRules) -> None:
        troops, size = settings.troops(), settings.map_size
        self._margin = margin = max(troop.view for troop in troops)
        board = np.pad(np.zeros((size - 2, size - 2), np.int32), 1, constant_values=_WALL)
        self._board = np.pad(board, margin)
        group_of = np.repeat(np.arange(len(troops)), [troop.count for troop in troops])
        depth, each = settings.channels()
        self._sight = {}
        for group, troop in enumerate(troops):
            x, y = offsets_within(troop.view).T
            first_inputs = depth * ((y + troop.view) * (2 * troop.view + 1) + x + troop.view)
            # A view has the walls' channel, and then the troops', starting with its own.
            channel_of = 1 + each * ((group_of - group) % len(troops))
            self._sight[group] = (y * len(self._board) + x, first_inputs, channel_of)

    def append(self, group: int, first_piece: int, *arrays: np.ndarray, used: int) -> int:
        """`arrays` are those of `_append`, from `walls` to `value`."""
        board = (self._board.ravel(), len(self._board), self._margin)
        return _append(*board, *self._sight[group], first_piece, *arrays, used)  # type: ignore[call-arg, arg-type]


@kernel(nogil=True)
def _append(
    board: np.ndarray,
    across: int,
    margin: int,
    steps: np.ndarray,
    first_inputs: np.ndarray,
    channel_of: np.ndarray,
    first_piece: int,
    walls: np.ndarray,
    alive: np.ndarray,
    places: np.ndarray,
    health: np.ndarray,
    wanted: np.ndarray,
    start: np.ndarray,
    length: np.ndarray,
    index: np.ndarray,
    value: np.ndarray,
    used: int,
) -> int:
    """Append the views of one group's `wanted` [games, members] after `used` entries."""
    corner, pieces = margin * across + margin, alive.shape[1]
    taken, cell_of = np.empty(walls.shape[1] + pieces, np.int64), np.empty(pieces, np.int64)
    seen = np.empty(len(steps) + 1, np.int64)
    for game in range(len(alive)):
        count = walls.shape[1]
        for wall in range(count):
            taken[wall] = corner + walls[game, wall, 1] * across + walls[game, wall, 0]
            board[taken[wall]] = _WALL
        for piece in range(pieces):
            if alive[game, piece]:
                x, y = int(places[game, piece, 0]), int(places[game, piece, 1])
                taken[count] = cell_of[piece] = corner + y * across + x
                board[taken[count]] = _FIRST_PIECE + piece
                count += 1

        for member in range(wanted.shape[1]):
            if not wanted[game, member]:
                continue
            here, found = cell_of[first_piece + member], np.uint64(0)
            for step in range(len(steps)):  # always written, so there is no branch to mispredict
                seen[found] = step
                found += np.uint64(board[np.uint64(here + steps[step])] != _EMPTY)
            start[game, member] = used
            for step in seen[:found]:
                piece = board[here + steps[step]] - _FIRST_PIECE
                index[used] = first_inputs[step] + (channel_of[piece] if piece >= 0 else 0)
                value[used] = 1
                used += 1
                if piece >= 0 and health[game, piece]:
                    index[used], value[used] = index[used - 1] + 1, health[game, piece]
                    used += 1
            length[game, member] = used - start[game, member]

        for cell in taken[:count]:
            board[cell] = _EMPTY
    return used
