"""Puts the ends of trips on the street network.

A place is a node's number, or the number of nodes plus a zone's number, or a negative code.
"""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pyarrow as pa
from scipy.spatial import KDTree

from dmfg_rllib.ridepool.importer.cells import group_ids, look_up
from dmfg_rllib.ridepool.importer.columns import ZONES
from dmfg_rllib.ridepool.importer.network import degrees
from dmfg_rllib.ridepool.importer.tables import Table
from dmfg_rllib.ridepool.streets import Streets

NO_COORDINATES, OFF_THE_MAP = -2, -1
ZONE_RADIUS_METRES = 1000


class Places:
    def __init__(
        self, streets: Streets, zones: Path | None, mapping: Mapping[str, str], max_metres: float
    ) -> None:
        self._streets, self._tree, self._max_metres = streets, KDTree(streets.xy), max_metres
        self._zone_ids: dict[str, int] = {}
        members = [np.array([node]) for node in range(streets.nodes)]
        if zones is not None:
            members += self._read_zones(zones, mapping)
        # Place p stands for the nodes _members[_first[p]:_first[p] + _size[p]].
        self._members, self._size = np.concatenate(members), np.array([*map(len, members)])
        self._first = np.cumsum(self._size) - self._size

    def of_coordinates(self, lat: np.ndarray, lon: np.ndarray) -> np.ndarray:
        # TLC files have 0 where a meter had no fix.
        known = ~np.isnan(lat + lon) & ((lat != 0) | (lon != 0))
        places = np.full(len(lat), NO_COORDINATES, np.int32)
        places[known] = self._nearest_node(self._streets.project(lat[known], lon[known]))
        return places

    def of_zones(self, column: pa.Array) -> np.ndarray:
        found = look_up(column, self._zone_ids) + self._streets.nodes
        places = np.nan_to_num(found, nan=NO_COORDINATES).astype(np.int32)
        places[(places >= 0) & (self._size[places] == 0)] = OFF_THE_MAP
        return places

    def draw_nodes(self, places: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """A node stays itself, and a zone becomes any one of its nodes."""
        return self._members[self._first[places] + rng.integers(self._size[places])]

    def _nearest_node(self, xy: np.ndarray) -> np.ndarray:
        metres, node = self._tree.query(xy, distance_upper_bound=self._max_metres, workers=-1)
        return np.where(np.isfinite(metres), node, OFF_THE_MAP)

    def _read_zones(self, path: Path, mapping: Mapping[str, str]) -> list[np.ndarray]:
        """Each zone's nodes: those near its centre that are no nearer to another on the map.

        A zone in several parts has a row and a centre for each, and the nodes of them all.
        """
        table = Table(path, [ZONES], mapping).whole()
        parts = group_ids(table["zone"], "zone", path)
        self._zone_ids = {zone: number for number, zone in enumerate(parts)}
        centres = self._streets.project(*degrees(table["zone_lat"], table["zone_lon"], path))
        nearest = self._nearest_node(centres)
        on_map = np.flatnonzero(nearest != OFF_THE_MAP)
        members = [np.zeros(0, int)] * len(centres)
        if len(on_map):
            tree = KDTree(centres[on_map])
            owner = tree.query(self._streets.xy, distance_upper_bound=ZONE_RADIUS_METRES)[1]
            for position, row in enumerate(on_map):
                members[row] = np.union1d(np.flatnonzero(owner == position), nearest[row])
        return [np.unique(np.concatenate([members[r] for r in rows])) for rows in parts.values()]
