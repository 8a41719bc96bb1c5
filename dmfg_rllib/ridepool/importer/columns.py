"""The columns of each table of a city, and the names under which the importer recognises them."""

from collections.abc import Sequence

from dmfg_rllib.errors import InputError, unknown

_LAT, _LON = ("lat", "latitude", "y"), ("lon", "longitude", "lng", "long", "x")
_TLC_TIMES = ("tpep_pickup_datetime", "lpep_pickup_datetime", "Trip_Pickup_DateTime")

NODES = {"node": ("node", "node_id", "osmid", "id"), "lat": _LAT, "lon": _LON}
EDGES = {
    "source": ("source", "u", "from", "from_node"),
    "target": ("target", "v", "to", "to_node"),
    "travel_time": ("travel_time", "travel_time_s", "seconds"),
}
ZONES = {
    "zone": ("LocationID", "zone_id", "id", "zone"),
    "zone_lat": ("zone_lat", *_LAT),
    "zone_lon": ("zone_lon", *_LON),
}
TRIPS = {
    "pickup_time": ("pickup_time", "pickup_datetime", *_TLC_TIMES),
    "pickup_lat": ("pickup_lat", "pickup_latitude", "Start_Lat"),
    "pickup_lon": ("pickup_lon", "pickup_longitude", "Start_Lon"),
    "dropoff_lat": ("dropoff_lat", "dropoff_latitude", "End_Lat"),
    "dropoff_lon": ("dropoff_lon", "dropoff_longitude", "End_Lon"),
}
ZONE_TRIPS = {
    "pickup_time": TRIPS["pickup_time"],
    "pickup_zone": ("PULocationID", "pickup_zone"),
    "dropoff_zone": ("DOLocationID", "dropoff_zone"),
}
ROLES = (*NODES, *EDGES, *ZONES, *{**TRIPS, **ZONE_TRIPS})


def parse_mapping(pairs: Sequence[str]) -> dict[str, str]:
    """Read the values of `--column ROLE=NAME`."""
    mapping = {}
    for pair in pairs:
        role, _, name = (part.strip() for part in pair.partition("="))
        if not name:
            raise InputError(f"--column takes ROLE=NAME, such as pickup_time=Start, not '{pair}'.")
        if role not in ROLES:
            raise unknown("column role", role, ROLES)
        mapping[role] = name
    return mapping
