"""Where idle vehicles go."""

import numpy as np
from scipy.optimize import linear_sum_assignment

RECENT_SECONDS = 900
# Assignment takes cubic time, so a large idle fleet is assigned in groups of this size.
GROUP = 200


def rebalancing_goals(
    nodes: np.ndarray, recent_pickups: np.ndarray, travel: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Draw a recent pickup for each vehicle at `nodes`, and share them out for least driving."""
    goals = rng.choice(recent_pickups, len(nodes))
    for first in range(0, len(nodes), GROUP):
        group = slice(first, first + GROUP)
        order = linear_sum_assignment(travel[np.ix_(nodes[group], goals[group])])[1]
        goals[group] = goals[group][order]
    return goals
