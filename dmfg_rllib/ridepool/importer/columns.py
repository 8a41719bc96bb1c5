"""The columns that the importer needs, and the names under which it recognises them."""

import re
from collections.abc import Mapping, Sequence

from dmfg_rllib.errors import InputError, unknown

_LAT, _LON = ("lat", "latitude", "y"), ("lon", "longitude", "lng", "long", "x")

# The first name that a table has is used.
NAMES = {
    "node": ("node", "node_id", "osmid", "id"),
    "lat": _LAT,
    "lon": _LON,
    "source": ("source", "u", "from", "from_node"),
    "target": ("target", "v", "to", "to_node"),
    "travel_time": ("travel_time", "travel_time_s", "seconds"),
    "zone": ("LocationID", "zone_id", "id", "zone"),
    "zone_lat": ("zone_lat", *_LAT),
    "zone_lon": ("zone_lon", *_LON),
    "pickup_time": (
        "pickup_time",
        "pickup_datetime",
        "tpep_pickup_datetime",
        "lpep_pickup_datetime",
        "Trip_Pickup_DateTime",
    ),
    "pickup_lat": ("pickup_lat", "pickup_latitude", "Start_Lat"),
    "pickup_lon": ("pickup_lon", "pickup_longitude", "Start_Lon"),
    "dropoff_lat": ("dropoff_lat", "dropoff_latitude", "End_Lat"),
    "dropoff_lon": ("dropoff_lon", "dropoff_longitude", "End_Lon"),
    "pickup_zone": ("PULocationID", "pickup_zone"),
    "dropoff_zone": ("DOLocationID", "dropoff_zone"),
}

Layout = tuple[str, ...]


def parse_mapping(pairs: Sequence[str]) -> dict[str, str]:
    """Read the values of `--column ROLE=NAME`."""
    mapping = {}
    for pair in pairs:
        role, _, name = (part.strip() for part in pair.partition("="))
        if not name:
            raise InputError(f"--column takes ROLE=NAME, such as pickup_time=Start, not '{pair}'.")
        if role not in NAMES:
            raise unknown("column role", role, NAMES)
        mapping[role] = name
    return mapping


def locate(
    header: Sequence[str], layouts: Sequence[Layout], mapping: Mapping[str, str]
) -> tuple[dict[str, list[int]], list[str]]:
    """For the layout that fits best: where each role's name stands, and the roles not found."""
    keys = [_key(name) for name in header]

    def positions(role: str) -> list[int]:
        names = [mapping[role]] if role in mapping else NAMES[role]
        found = next((key for key in map(_key, names) if key in keys), None)
        return [position for position, key in enumerate(keys) if key == found]

    # Mapping a role asks for the layouts that have it.
    most_mapped = max(len(mapping.keys() & layout) for layout in layouts)
    fits = []
    for layout in layouts:
        if len(mapping.keys() & layout) == most_mapped:
            found = {role: at for role in layout if (at := positions(role))}
            fits.append((found, [role for role in layout if role not in found]))
    return max(fits, key=lambda fit: (not fit[1], len(fit[0])))


def _key(name: str) -> str:
    return re.sub(r"[\W_]", "", name).casefold()
