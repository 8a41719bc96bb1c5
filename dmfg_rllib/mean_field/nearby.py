"""Who is near whom, by Manhattan distance, in time linear in the number of agents.

Agents are sorted into square cells, and each looks only at the cells around its own.
"""

import numpy as np

from dmfg_rllib.kernels.compiling import kernel


@kernel(nogil=True)
def _sort_into_cells(
    positions: np.ndarray, visible: np.ndarray, least_width: float, per_cell: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray, int, float]:
    """One game's cells: each agent's (column, row), and the visible agents cell by cell.

    Cell c = column * across + row holds `order[first[c] : first[c + 1]]`.
    """
    agents = len(positions)
    low_x = low_y = np.inf
    high_x = high_y = -np.inf
    for agent in range(agents):
        low_x, high_x = min(low_x, positions[agent, 0]), max(high_x, positions[agent, 0])
        low_y, high_y = min(low_y, positions[agent, 1]), max(high_y, positions[agent, 1])
    extent = max(high_x - low_x, high_y - low_y)
    width = max(least_width, extent * np.sqrt(per_cell / agents), 1e-30)
    across = int(extent / width) + 1
    cell, first = np.empty((agents, 2), np.int64), np.zeros(across * across + 2, np.int64)
    for agent in range(agents):
        cell[agent, 0] = int((positions[agent, 0] - low_x) / width)
        cell[agent, 1] = int((positions[agent, 1] - low_y) / width)
        first[cell[agent, 0] * across + cell[agent, 1] + 2] += visible[agent]
    for at in range(1, len(first)):
        first[at] += first[at - 1]
    order = np.empty(agents, np.int64)
    for agent in range(agents):
        if visible[agent]:
            at = cell[agent, 0] * across + cell[agent, 1] + 1
            order[first[at]] = agent
            first[at] += 1
    return cell, first, order, across, width


@kernel(nogil=True)
def search(
    positions: np.ndarray,
    observers: np.ndarray,
    visible: np.ndarray,
    radius: float,
    nearest: int,
    pairs: np.ndarray,
) -> int:
    """The `nearest` others (ties go to the lower seat) or, if that is 0, all below `radius`.

    Takes `positions` [games, agents, 2] and two masks, and writes (game, observer, neighbour)
    into `pairs`. Returns how many there are; they all fitted if `pairs` is longer than that.
    """
    found, last = 0, len(pairs) - 1
    best_distance, best = np.empty(nearest + 1), np.empty(nearest + 1, np.int64)
    for game in range(len(positions)):
        here = positions[game]
        cell, first, order, across, width = _sort_into_cells(
            here, visible[game], radius, max(nearest, 1)
        )
        for agent in range(len(here)):
            reach, kept = 1, 0
            while observers[game, agent]:
                column, row, kept = cell[agent, 0], cell[agent, 1], 0
                top, bottom = max(row - reach, 0), min(row + reach + 1, across)
                for strip in range(max(column - reach, 0), min(column + reach + 1, across)):
                    for at in range(first[strip * across + top], first[strip * across + bottom]):
                        other = order[at]
                        distance = abs(here[other, 0] - here[agent, 0])
                        distance += abs(here[other, 1] - here[agent, 1])
                        if nearest == 0:
                            # Written always and counted only if near: no branch to mispredict.
                            slot = min(found, last)
                            pairs[slot, 0], pairs[slot, 1], pairs[slot, 2] = game, agent, other
                            found += (distance < radius) & (other != agent)
                        elif other != agent:
                            _insert(best_distance, best, kept, distance, other)
                            kept = min(kept + 1, nearest)
                # Whoever is outside the cells searched is at least `reach` cells away.
                complete = kept == nearest and best_distance[kept - 1] < reach * width
                if nearest == 0 or complete or reach >= across:
                    break
                reach *= 2
            for rank in range(kept):
                slot = min(found, last)
                pairs[slot, 0], pairs[slot, 1], pairs[slot, 2] = game, agent, best[rank]
                found += 1
    return found


@kernel(nogil=True)
def _insert(
    distances: np.ndarray, seats: np.ndarray, size: int, distance: float, seat: int
) -> None:
    """Insert into the first `size` entries, which are sorted by distance and then by seat."""
    while size and (
        distances[size - 1] > distance
        or (distances[size - 1] == distance and seats[size - 1] > seat)
    ):
        distances[size], seats[size] = distances[size - 1], seats[size - 1]
        size -= 1
    distances[size], seats[size] = distance, seat
