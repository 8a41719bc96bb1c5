"""A street network, and the travel times between all of its nodes."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import dijkstra

from dmfg_rllib.errors import InputError

METRES_PER_DEGREE = 111_195.0
TRAVEL_DTYPE = np.uint16


@dataclass(frozen=True, eq=False)
class Streets:
    """Nodes and one-way edges. Every node can reach every other, and no edge is repeated."""

    lat: np.ndarray
    lon: np.ndarray
    source: np.ndarray
    target: np.ndarray
    seconds: np.ndarray  # whole and at least 1, so that sums along a path are exact

    @property
    def nodes(self) -> int:
        return len(self.lat)

    @property
    def travel_bytes(self) -> int:
        return self.nodes**2 * np.dtype(TRAVEL_DTYPE).itemsize

    @cached_property
    def graph(self) -> csr_array:
        ends = (self.source.astype(np.int32), self.target.astype(np.int32))
        return csr_array((self.seconds.astype(np.int32), ends), shape=(self.nodes, self.nodes))

    @cached_property
    def xy(self) -> np.ndarray:
        return self.project(self.lat, self.lon)

    def project(self, lat: np.ndarray, lon: np.ndarray) -> np.ndarray:
        """Metres east and north of the network's middle, as [points, 2]."""
        middle_lat, middle_lon = self.lat.mean(), self.lon.mean()
        east = (lon - middle_lon) * np.cos(np.radians(middle_lat))
        return np.column_stack([east, lat - middle_lat]) * METRES_PER_DEGREE

    def travel_rows(self) -> Iterator[np.ndarray]:
        """The table of quickest times [from, to], a block of rows at a time to bound memory."""
        for first in range(0, self.nodes, 256):
            rows = dijkstra(self.graph, indices=np.arange(first, min(first + 256, self.nodes)))
            if rows.max() > np.iinfo(TRAVEL_DTYPE).max:
                raise InputError(
                    f"One trip across this network takes {rows.max() / 3600:.0f} hours, and the "
                    "limit is 18. Are the travel times in seconds?"
                )
            yield rows.astype(TRAVEL_DTYPE)

    def travel_table(self) -> np.ndarray:
        return np.concatenate(list(self.travel_rows()))
