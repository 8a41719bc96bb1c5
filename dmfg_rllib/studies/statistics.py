"""Intervals over training seeds. The games of one seed are correlated, so a seed counts once."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

# With n seeds, all lie on one side by chance once in 2^(n-1) times, so fewer can show nothing.
LEAST_SEEDS = 5
_RESAMPLES, _TAIL = 10_000, 0.025


class Estimate(NamedTuple):
    mean: float
    low: float
    high: float
    seeds: int

    def side(self, even: float) -> int:
        """1 or -1 if the mean is above or below `even` beyond noise, and else 0."""
        if self.seeds < LEAST_SEEDS:
            return 0
        return (self.low > even) - (self.high < even)


def interval(values: np.ndarray) -> np.ndarray:
    """The 95% interval [2, ...] of the mean of `values` [seeds, ...]. One seed gives NaN.

    A plain percentile bootstrap is too narrow for few seeds. This is Hesterberg's expanded one,
    whose tails are Phi(sqrt(n / (n - 1)) t[n - 1, 2.5%]).
    """
    seeds = len(values)
    if seeds < 2:
        return np.full((2, *values.shape[1:]), np.nan)
    tail = special.ndtr(np.sqrt(seeds / (seeds - 1)) * special.stdtrit(seeds - 1, _TAIL))
    draws = np.random.default_rng(0).multinomial(seeds, np.full(seeds, 1 / seeds), _RESAMPLES)
    return np.quantile(draws @ values / seeds, [tail, 1 - tail], axis=0)


def estimate(by_seed: ArrayLike) -> Estimate:
    values = np.asarray(by_seed, float)
    low, high = interval(values).tolist()
    return Estimate(float(values.mean()), low, high, len(values))
