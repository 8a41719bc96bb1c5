"""Intervals over training seeds. The games of one seed are correlated, so a seed counts once."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats

# With n seeds, all lie on one side by chance once in 2^(n-1) times, so fewer can show nothing.
LEAST_SEEDS = 5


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


def interval(values: np.ndarray, rate: bool = False) -> np.ndarray:
    """Student's 95% interval [2, ...] of the mean of `values` [seeds, ...]. One seed gives NaN.

    A `rate` lies from 0 to 1, so its interval loses nothing by ending there.
    """
    seeds = len(values)
    if seeds < 2:
        return np.full((2, *values.shape[1:]), np.nan)
    errors = values.std(axis=0, ddof=1) / np.sqrt(seeds)
    ends = values.mean(axis=0) + np.multiply.outer(stats.t.interval(0.95, seeds - 1), errors)
    return ends.clip(0, 1) if rate else ends


def estimate(by_seed: ArrayLike, rate: bool = False) -> Estimate:
    values = np.asarray(by_seed, float)
    low, high = interval(values, rate).tolist()
    return Estimate(float(values.mean()), low, high, len(values))


def is_rate(measure: str) -> bool:
    """Whether it lies from 0 to 1, as any `NAME_rate` or `NAME_rate_by_AXIS` does."""
    return measure.partition("_by_")[0].endswith("_rate")
