"""The stopwatch that both sides of the comparison use."""

import statistics
import time
from collections.abc import Callable
from typing import TypeVar

Result = TypeVar("Result")


def median_seconds(run: Callable[[], Result], budget: float = 0.5) -> tuple[float, Result]:
    """The median time of three or more runs after a warm-up, and the warm-up's result."""
    result, times = run(), []
    while len(times) < 3 or sum(times) < budget:
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    return statistics.median(times), result
