"""Operations on each row of a table. Most are compiled: NumPy is slow along a short last axis."""

import numpy as np

from dmfg_rllib.equilibrium.tables import Floats
from dmfg_rllib.kernels.compiling import kernel


def greedy(q: Floats) -> Floats:
    """The policy [..., A] that always takes the first of the best actions."""
    return (np.arange(q.shape[-1]) == q.argmax(axis=-1)[..., None]).astype(np.float64)


@kernel()
def best(q: Floats) -> Floats:
    """max over a of Q(s, a): [S] from [S, A]."""
    values = q[:, 0].copy()
    for state in range(q.shape[0]):
        for action in range(1, q.shape[1]):
            values[state] = max(values[state], q[state, action])
    return values


@kernel()
def expected(policy: Floats, q: Floats) -> Floats:
    """sum over a of pi(a | s) Q(s, a): [S] from two [S, A]."""
    values = np.zeros(q.shape[0])
    for state in range(q.shape[0]):
        for action in range(q.shape[1]):
            values[state] += policy[state, action] * q[state, action]
    return values


def onto_simplex(points: Floats) -> Floats:
    """The nearest probability distribution to each row of `points` [..., n]."""
    return _onto_simplex(points.reshape(-1, points.shape[-1])).reshape(points.shape)


@kernel()
def _onto_simplex(points: Floats) -> Floats:
    """Michelot's method: raise a level until what stands above it sums to 1."""
    result, tops, width = np.empty(points.shape), best(points), points.shape[1]
    for row in range(len(points)):
        # Heights are measured from the top, so that large entries lose no precision.
        level, standing = -1.0, width + 1
        while True:
            total, count = 0.0, 0
            for column in range(width):
                height = points[row, column] - tops[row]
                total += height * (height > level)
                count += height > level
            level = (total - 1) / count
            if count == 1 or count >= standing:
                break
            standing = count
        for column in range(width):
            result[row, column] = max(points[row, column] - tops[row] - level, 0.0)
    return result
