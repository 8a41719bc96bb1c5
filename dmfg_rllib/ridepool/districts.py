"""Districts: the coarse map on which vehicles see the mean field."""

import numpy as np
from scipy.spatial import KDTree

from dmfg_rllib.errors import InputError
from dmfg_rllib.ridepool.streets import Streets


class Districts:
    """Compact groups of nodes, made by halving the largest group across its longer side."""

    def __init__(self, streets: Streets, count: int, nearby: int) -> None:
        if count > streets.nodes:
            raise InputError(f"districts is {count}, but the city has {streets.nodes} nodes.")
        self.count = count
        self.of_node = np.zeros(streets.nodes, np.int32)
        for new in range(1, count):
            members = np.flatnonzero(self.of_node == np.bincount(self.of_node).argmax())
            xy = streets.xy[members]
            order = np.argsort(xy[:, np.ptp(xy, axis=0).argmax()], kind="stable")
            self.of_node[members[order[len(order) // 2 :]]] = new
        self.centres = np.array([streets.xy[self.of_node == d].mean(axis=0) for d in range(count)])
        # [districts, nearby]: each district, then the others by distance.
        self.around = KDTree(self.centres).query(self.centres, k=range(1, nearby + 1))[1]

    def totals(self, nodes: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
        """How many of `nodes`, or how much of their weight, lies in each district."""
        return np.bincount(self.of_node[nodes], weights, minlength=self.count)
