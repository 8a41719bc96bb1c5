"""Anderson acceleration of a fixed-point iteration."""

import numpy as np

from dmfg_rllib.equilibrium.tables import Floats


class Anderson:
    """Extrapolates x -> g(x) from its last few steps. It is exact when g is affine.

    With f = g(x) - x, and the recent changes in f and g as the rows of dF and dG:

        next x = g - w dG,  where w minimises |f - w dF|.
    """

    def __init__(self, size: int, memory: int) -> None:
        self._residual_changes = np.empty((memory, size))
        self._image_changes = np.empty((memory, size))
        self._gram = np.empty((memory, memory))
        self.forget()

    def forget(self) -> None:
        self._last: tuple[Floats, Floats] | None = None
        self._changes = 0
        self.steepest_slope = 0.0
        """The largest |change in f| / |change in x| between successive points."""

    def next_point(self, image: Floats, residual: Floats) -> Floats:
        """Where to evaluate g next, given its latest value `image` and `image - x`."""
        last, self._last = self._last, (image, residual)
        if last is None:
            return image
        row = self._changes % len(self._gram)
        self._changes += 1
        used = min(self._changes, len(self._gram))
        np.subtract(image, last[0], out=self._image_changes[row])
        np.subtract(residual, last[1], out=self._residual_changes[row])
        changes, gram = self._residual_changes[:used], self._gram[:used, :used]
        gram[row] = gram[:, row] = changes @ changes[row]
        moved = self._image_changes[row] - changes[row]
        if distance := moved @ moved:
            self.steepest_slope = max(self.steepest_slope, (gram[row, row] / distance) ** 0.5)
        # A slightly heavier diagonal keeps the system solvable when steps repeat each other.
        gram[row, row] = gram[row, row] * (1 + 1e-8) + 1e-200
        return image - np.linalg.solve(gram, changes @ residual) @ self._image_changes[:used]
