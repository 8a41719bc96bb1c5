"""Reads a street network from node and edge tables, or from OSMnx GraphML."""

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.sparse.csgraph import connected_components

from dmfg_rllib.errors import InputError
from dmfg_rllib.ridepool.importer.cells import index_ids, look_up, required_numbers, shown
from dmfg_rllib.ridepool.importer.columns import EDGES, NODES
from dmfg_rllib.ridepool.importer.tables import Batch, Table
from dmfg_rllib.ridepool.streets import Streets

MAX_NODES = 60_000
MAX_GRAPHML_BYTES = 300 << 20
MAX_EDGE_SECONDS = 36_000
# No traffic is this quick, but times in minutes or hours make it seem so.
MAX_METRES_PER_SECOND = 150


class Network(NamedTuple):
    streets: Streets
    node_ids: np.ndarray
    nodes_left_out: int  # those outside the largest part in which all nodes reach each other


def read_tables(nodes: Path, edges: Path, mapping: Mapping[str, str]) -> Network:
    node_table, edge_table = Table(nodes, [NODES], mapping), Table(edges, [EDGES], mapping)
    return _network(node_table.whole(), nodes, edge_table.whole(), edges)


def read_graphml(path: Path, mapping: Mapping[str, str]) -> Network:
    import networkx as nx

    try:
        if path.stat().st_size > MAX_GRAPHML_BYTES:
            raise ValueError(f"the limit is {MAX_GRAPHML_BYTES >> 20} MiB")
        graph = nx.read_graphml(path, force_multigraph=True).to_directed(as_view=True)
    except (OSError, SyntaxError, ValueError, KeyError, nx.NetworkXError) as error:
        raise InputError(f"Cannot read {path} as GraphML: {error}") from error

    def attribute(items: list[dict[str, object]], role: str, default: str, fix: str) -> pa.Array:
        name = mapping.get(role, default)
        if not items or any(name not in item for item in items):
            raise InputError(f"{path} lacks the attribute '{name}' on {fix}")
        return pa.array([str(item[name]) for item in items])

    node_data, edges = list(graph.nodes.values()), list(graph.edges(data=True))
    node_fix = "some nodes. Name the right one with --column lat=NAME or --column lon=NAME."
    edge_fix = (
        "some edges. Before saving, call osmnx.routing.add_edge_speeds and "
        "osmnx.routing.add_edge_travel_times, or give --column travel_time=NAME."
    )
    node_columns = {
        "node": pa.array(list(graph.nodes)),
        "lat": attribute(node_data, "lat", "y", node_fix),
        "lon": attribute(node_data, "lon", "x", node_fix),
    }
    edge_columns = {
        "source": pa.array([edge[0] for edge in edges]),
        "target": pa.array([edge[1] for edge in edges]),
        "travel_time": attribute([e[2] for e in edges], "travel_time", "travel_time", edge_fix),
    }
    return _network(node_columns, path, edge_columns, path)


def degrees(lat: pa.Array, lon: pa.Array, path: Path) -> tuple[np.ndarray, np.ndarray]:
    return (
        required_numbers(lat, "the latitude (in degrees)", path, -90, 90),
        required_numbers(lon, "the longitude (in degrees)", path, -180, 180),
    )


def _network(nodes: Batch, nodes_path: Path, edges: Batch, edges_path: Path) -> Network:
    if len(nodes["node"]) > MAX_NODES:
        raise InputError(
            f"{nodes_path} has {len(nodes['node']):,} nodes, and the limit is {MAX_NODES:,}. "
            "Simplify the network, or cut it down to the service area."
        )
    ids = index_ids(nodes["node"], "node", nodes_path)
    lat, lon = degrees(nodes["lat"], nodes["lon"], nodes_path)
    source, target = (_ends(edges[role], role, ids, edges_path) for role in ("source", "target"))
    seconds = _seconds(edges["travel_time"], edges_path)

    # Of parallel edges, only the quickest matters.
    order = np.argsort(seconds, kind="stable")
    used = order[np.unique((source * len(ids) + target)[order], return_index=True)[1]]
    used = used[source[used] != target[used]]
    whole = np.maximum(np.rint(seconds[used]), 1).astype(np.int32)
    streets = Streets(lat, lon, source[used], target[used], whole)

    inside = _largest_part(streets, edges_path)
    metres = np.linalg.norm(streets.xy[streets.source] - streets.xy[streets.target], axis=1)
    if metres.sum() > MAX_METRES_PER_SECOND * seconds[used].sum():
        raise InputError(
            f"{edges_path}: {metres.sum():,.0f} m of streets take only {seconds[used].sum():,.1f} "
            "in all. travel_time must be in seconds."
        )
    number = np.cumsum(inside, dtype=np.int32) - 1
    kept = inside[streets.source] & inside[streets.target]
    ends = number[streets.source[kept]], number[streets.target[kept]]
    part = Streets(lat[inside], lon[inside], *ends, whole[kept])
    return Network(part, np.array(list(ids))[inside], int((~inside).sum()))


def _ends(column: pa.Array, role: str, ids: dict[str, int], path: Path) -> np.ndarray:
    nodes = look_up(column, ids)
    for row in np.flatnonzero(np.isnan(nodes))[:1]:
        raise InputError(
            f"{path}: {role} in data row {row + 1} is {shown(column, row)}, not a node."
        )
    return nodes.astype(np.int64)


def _seconds(column: pa.Array, path: Path) -> np.ndarray:
    for mark in ",." if pa.types.is_string(column.type) else "":
        marked = column.filter(pc.match_substring(column, mark))
        like_thousands = pc.match_substring_regex(marked, r"^[1-9]\d{0,2}[,.]\d{3}$")
        if 0 < like_thousands.true_count == len(marked) < len(column):
            raise InputError(
                f"{path}: the '{mark}' in the travel_time {shown(marked, 0)} may mark thousands or "
                "decimals. Write the times with no thousands separator and at most two decimals."
            )
    return required_numbers(column, "travel_time", path, 0, MAX_EDGE_SECONDS)


def _largest_part(streets: Streets, path: Path) -> np.ndarray:
    part = connected_components(streets.graph, connection="strong")[1]
    inside = part == np.bincount(part).argmax()
    if inside.sum() < max(2, streets.nodes / 2):
        raise InputError(
            f"{path}: at most {inside.sum():,} of the {streets.nodes:,} nodes can reach each "
            "other. Edges are one-way, so list a two-way street once in each direction."
        )
    return inside
