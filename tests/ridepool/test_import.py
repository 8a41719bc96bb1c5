import gzip
import json
from datetime import date, datetime

import networkx as nx
import pyarrow as pa
import pyarrow.csv as arrow_csv
import pyarrow.parquet as pq
import pytest
import typer
from typer.testing import CliRunner

from dmfg_rllib.cli import city as city_commands
from dmfg_rllib.errors import InputError
from dmfg_rllib.ridepool.city import read_city
from dmfg_rllib.ridepool.importer import network, tables, trips
from dmfg_rllib.ridepool.importer.pipeline import Sources, import_city

# Four nodes on a one-way ring, 1.1 km apart.
NODES = "node,lat,lon\n10,40.70,-74.0\n11,40.71,-74.0\n12,40.72,-74.0\n13,40.73,-74.0\n"
EDGES = "source,target,travel_time\n10,11,100.4\n11,12,110\n12,13,119.6\n13,10,300\n"
ZONES = "LocationID,lat,lon\n1,40.701,-74.0\n2,40.717,-74.0\n3,40.729,-74.0\n9,41.5,-74.0\n"
HEADER = "vendor,pickup_datetime,pickup_latitude,pickup_longitude,dropoff_lat,dropoff_lon\n"
RIDE = "40.7001,-74.0,40.72,-74.0001"
TRIPS = f"{HEADER}A,2016-03-22 19:05:39,{RIDE}\nB,2016-03-22 00:10:00,40.73,-74.0,40.71,-74.0\n"
REQUESTS = {date(2016, 3, 22): [(600, 3, 1), (19 * 3600 + 339, 0, 2)]}
TRAVEL = [[0, 100, 210, 330], [530, 0, 110, 230], [420, 520, 0, 120], [300, 400, 510, 0]]


@pytest.fixture
def run(tmp_path):
    """Import files given as text, bytes or paths. Returns the report and the city."""

    def file(name, content):
        if isinstance(content, str | bytes):
            (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
            return tmp_path / name
        return content

    def run(trips=TRIPS, nodes=NODES, edges=EDGES, zones=None, out="city", **options):
        given = {"nodes": nodes, "edges": edges, "zones": zones}
        paths = {name: file(f"{name}.csv", content) for name, content in given.items()}
        sources = Sources([file("trips.csv", trips)], **paths, **options)
        return import_city(sources, tmp_path / out), read_city(tmp_path / out)

    return run


def requests_of(city):
    return {day: list(zip(*city.requests(day), strict=True)) for day in city.days}


def trips_at(*times):
    return HEADER + "".join(f'A,"{time}",{RIDE}\n' for time in times)


def times_of(city):
    return [(day.isoformat(), int(time)) for day in city.days for time in city.requests(day).time]


def test_the_command_prints_its_report_and_writes_the_city(run, tmp_path):
    run(out="inputs")
    app = typer.Typer()
    app.add_typer(city_commands.app, name="city")
    files = [f"--{name}={tmp_path / name}.csv" for name in ("nodes", "edges")]
    arguments = [*files, f"--out={tmp_path / 'out'}", "--json", str(tmp_path / "trips.csv")]
    report = json.loads(CliRunner().invoke(app, ["city", "import", *arguments]).stdout)
    assert (report["rows"], report["kept"], sum(report["dropped"].values())) == (2, 2, 0)
    city = read_city(tmp_path / "out")
    assert (requests_of(city), city.travel.tolist()) == (REQUESTS, TRAVEL)


def test_every_dropped_row_is_counted_once(run):
    bad = [
        "A,2016-03-22 01:00:00,0,0,40.72,-74.0",
        "A,2016-03-22 01:00:00,40.70,-74.0,n/a,",
        "A,2016-03-22 01:00:00,40.70,-74.0,40.734,-74.0",
        "A,2016-03-22 01:00:00,40.70,-74.0,40.701,-74.0",
        f"A,2016-02-30 01:00:00,{RIDE}",
        f"A,2016-03-22 25:00:00,{RIDE}",
        f"A,2016-03-22,{RIDE}",
        f"A,1900-01-01 00:00:00,{RIDE}",
        "Total,,,,,",
        "A,2016-03-22 01:00:00,40.70,-74.0,40.7",
        f"A,,2016-03-22 01:00:00,{RIDE}",
    ]
    report, city = run(TRIPS + "\n".join(bad))
    assert (report["rows"], report["kept"], requests_of(city)) == (13, 2, REQUESTS)
    assert report["dropped"] == {
        "no_coordinates": 2,
        "off_the_map": 1,
        "same_node": 1,
        "bad_time": 5,
        "malformed_row": 2,
    }


RESAVED = {
    "semicolons and decimal commas": lambda text: text.replace(",", ";").replace(".", ","),
    "tabs": lambda text: text.replace(",", "\t"),
    "spaces": lambda text: text.replace(",", ", "),
    "capitals and a byte-order mark": lambda text: "\ufeff" + text.upper(),
    "a title": lambda text: "Export, March\n\n" + text,
    "empty rows": lambda text: text.replace("\n", "\r\n\r\n  \r\n,,\r\n,,,,,\r\n"),
    "old line ends": lambda text: text.replace("\n", "\r"),
    "more fields than the header": lambda text: text.replace("\n", ",,\n").replace(",,", "", 1),
    "one longer row": lambda text: text.rstrip() + ",,",
    "whole numbers with a point": lambda text: text.replace("\n11,", "\n11.0,"),
    "another encoding in an unused column": lambda text: text.replace("A,", "é,").encode("cp1252"),
}


@pytest.mark.parametrize("resave", RESAVED.values(), ids=RESAVED)
def test_resaved_files_give_the_same_city(run, resave):
    report, city = run(*map(resave, (TRIPS, NODES, EDGES)))
    assert (report["rows"], requests_of(city), city.travel.tolist()) == (2, REQUESTS, TRAVEL)


def test_parquet_and_compressed_files(run, tmp_path):
    pq.write_table(arrow_csv.read_csv(pa.py_buffer(TRIPS.encode())), tmp_path / "t.parquet")
    (tmp_path / "t.csv.gz").write_bytes(gzip.compress(TRIPS.encode()))
    for name in ("t.parquet", "t.csv.gz"):
        assert requests_of(run(tmp_path / name, out=f"from-{name}")[1]) == REQUESTS


@pytest.mark.parametrize(
    "spelling",
    [
        "2016-03-22T19:05:39.000",
        "2016/03/22 19:05:39",
        "03/22/2016 07:05:39 PM",
        "3/22/16 19:05:39",
        "22.03.2016 19:05:39",
        "22-Mar-16 7:05:39 pm",
        "2016 Mar 22 07:05:39 PM",
        "March 22, 2016, 19:05:39",
        "42451.795590",
    ],
)
def test_spellings_of_a_time(run, spelling):
    assert times_of(run(trips_at(spelling))[1]) == [("2016-03-22", 68_739)]


def test_midnight_and_noon_on_a_twelve_hour_clock(run):
    city = run(trips_at("3/22/2016 12:01 AM", "3/22/2016 12:01 PM"))[1]
    assert times_of(city) == [("2016-03-22", 60), ("2016-03-22", 43_260)]


@pytest.mark.parametrize("time", ["2016-03-23T03:00:00Z", "2016-03-23 08:30+05:30", "1458702000"])
def test_instants_need_the_citys_time_zone(run, time):
    with pytest.raises(InputError, match="--time-zone"):
        run(trips_at(time))
    assert times_of(run(trips_at(time), time_zone="America/New_York")[1]) == [
        ("2016-03-22", 82_800)
    ]


def test_parquet_times_with_a_zone_become_local(run, tmp_path):
    table = arrow_csv.read_csv(pa.py_buffer(trips_at("x").encode()))
    utc = pa.array([datetime(2016, 3, 23, 3)], pa.timestamp("ns", "UTC"))
    pq.write_table(table.set_column(1, "pickup_datetime", utc), tmp_path / "t.parquet")
    city = run(tmp_path / "t.parquet", time_zone="America/New_York")[1]
    assert times_of(city) == [("2016-03-22", 82_800)]


def test_day_and_month_are_never_guessed(run, monkeypatch):
    vague = ["01/02/2016 10:00"] * 50
    with pytest.raises(InputError, match="--date-order"):
        run(trips_at(*vague))
    with pytest.raises(InputError, match="mixes two orders"):
        run(trips_at("13/02/2016 10:00", "02/14/2016 10:00"))
    assert run(trips_at(*vague), date_order="mdy", out="told")[0]["days"] == {"2016-01-02": 50}
    # The date that settles the order comes many blocks later.
    monkeypatch.setattr(tables, "BLOCK_BYTES", 256)
    report = run(trips_at(*vague, "13/02/2016 10:00"))[0]
    assert report["days"] == {"2016-02-01": 50, "2016-02-13": 1}


def test_zones_are_spread_over_their_nodes_by_the_seed(run):
    rows = [f"2016-03-22 01:{minute:02}:00,1,2" for minute in range(40)]
    rows += ["2016-03-22 02:00:00,1,9", "2016-03-22 02:00:00,264,1", "2016-03-22 02:00:00,3,3"]

    def imported(rows, out, seed=0):
        text = "\n".join(["tpep_pickup_datetime,PULocationID,DOLocationID", *rows])
        report, city = run(text, zones=ZONES, out=out, seed=seed)
        return report["dropped"], requests_of(city)[date(2016, 3, 22)]

    dropped, requests = imported(rows, "first")
    assert [dropped[why] for why in ("off_the_map", "no_coordinates", "same_node")] == [1, 1, 1]
    assert {request[1:] for request in requests} == {(0, 1), (0, 2)}
    assert imported(rows[::-1], "reversed")[1] == requests
    assert imported(rows, "reseeded", seed=1)[1] != requests


def test_a_zone_in_several_parts_has_the_nodes_of_them_all(run):
    zones = "OBJECTID,zone,LocationID,lat,lon\n1,A,1,40.7,-74\n2,B,2,40.71,-74\n3,C,3,40.72,-74\n"
    zones += "4,B,2,40.73,-74\n5,B,2,41.5,-74\n"
    text = "pickup_time,PULocationID,DOLocationID\n" + "2016-03-22 01:00:00,1,2\n" * 40
    [requests] = requests_of(run(text, zones=zones)[1]).values()
    assert (len(requests), {each[1:] for each in requests}) == (40, {(0, 1), (0, 3)})


@pytest.mark.parametrize("table", ["trips", "nodes", "edges", "zones"])
def test_a_table_without_a_header(run, table):
    given = {"trips": TRIPS, "nodes": NODES, "edges": EDGES, "zones": ZONES}
    with pytest.raises(InputError, match=f"{table}.csv has no header"):
        run(**given | {table: given[table].partition("\n")[2]})


def test_mapped_columns(run):
    text = TRIPS.replace("pickup_datetime", "Start (local)")
    assert requests_of(run(text, columns={"pickup_time": "start local"})[1]) == REQUESTS


def test_osmnx_graphml_with_parallel_edges_and_a_dead_end(run, tmp_path):
    graph = nx.MultiDiGraph(crs="epsg:4326")
    for line in [*NODES.split()[1:], "14,40.74,-74.0"]:
        node, lat, lon = line.split(",")
        graph.add_node(node, y=lat, x=lon)  # OSMnx saves every attribute as text
    for line in ["10,11,500", *EDGES.split()[1:], "11,12,999", "12,12,5", "13,14,60"]:
        source, target, seconds = line.split(",")
        graph.add_edge(source, target, travel_time=seconds)
    nx.write_graphml(graph, tmp_path / "g.graphml")
    streets = {"nodes": None, "edges": None, "graphml": tmp_path / "g.graphml"}
    report, city = run(**streets)
    assert (report["nodes_left_out"], requests_of(city), city.travel.tolist()) == (
        1,
        REQUESTS,
        TRAVEL,
    )
    graph.add_edge("10", "12", length="2200")
    nx.write_graphml(graph, tmp_path / "g.graphml")
    with pytest.raises(InputError, match="add_edge_travel_times"):
        run(**streets, out="untimed")


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"trips": ""}, "is empty"),
        ({"trips": HEADER}, "None of the 0 rows"),
        ({"trips": TRIPS.encode("utf-16")}, "not UTF-8"),
        ({"trips": b"PAR1 cut short"}, "Cannot read"),
        ({"trips": TRIPS.replace("dropoff_lat", "end")}, "--column dropoff_lat=NAME"),
        ({"trips": TRIPS.replace("vendor", "Dropoff Lat")}, "two columns named"),
        ({"trips": TRIPS.replace("-74", "74")}, "2 dropped as off_the_map"),
        ({"trips": "pickup_time,PULocationID,DOLocationID\n"}, "Add --zones"),
        ({"trips": trips_at(*["42451"] * 101)}, "no time of day"),
        ({"columns": {"pickup_time": "begin"}}, "no column for begin"),
        ({"time_zone": "New York"}, "Unknown time zone"),
        ({"edges": None}, "--nodes and --edges"),
        ({"nodes": NODES + "10,40.8,-74.0\n"}, "rows 1 and 5 are both node 10"),
        ({"nodes": NODES.replace("40.71", "4507000")}, "latitude .* row 2 is '4507000'"),
        ({"edges": EDGES + "10,99,5\n"}, "target in data row 5 is '99', not a node"),
        ({"edges": EDGES + "10,12\n"}, "has 2 fields"),
        ({"edges": EDGES.replace("110", "-1")}, "travel_time in data row 2"),
        ({"edges": EDGES.replace("300", '"1,300"')}, "thousands or decimals"),
        ({"edges": "u,v,seconds\n10,11,99\n11,10,1.300\n"}, "thousands or decimals"),
        ({"edges": EDGES.replace("13,10,300\n", "")}, "once in each direction"),
        ({"edges": "u,v,travel_time\n10,11,2\n11,12,2\n12,13,2\n13,10,5\n"}, "in seconds"),
        ({"edges": EDGES.replace("110", "35000").replace("300", "35000")}, "limit is 18"),
    ],
)
def test_bad_input_names_its_cause_and_leaves_nothing(run, tmp_path, given, message):
    with pytest.raises(InputError, match=message):
        run(**given)
    assert not any(path.is_dir() for path in tmp_path.iterdir())


@pytest.mark.parametrize(
    ("module", "limit"), [(network, "MAX_NODES"), (tables, "MAX_WHOLE_ROWS"), (trips, "MAX_ROWS")]
)
def test_limits(run, monkeypatch, module, limit):
    monkeypatch.setattr(module, limit, 1)
    with pytest.raises(InputError, match="limit"):
        run()


def test_an_existing_city_is_never_overwritten(run, tmp_path):
    run()
    with pytest.raises(InputError, match="already exists"):
        run(trips_at("2017-01-01 10:00:00"))
    assert requests_of(read_city(tmp_path / "city")) == REQUESTS


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("city.json", '{"format": 2}', "format 2"),
        ("travel.npy", "", "Import it again"),
        ("requests/2016-03-22.parquet", "PAR1", "Import it again"),
    ],
)
def test_a_newer_or_damaged_folder_is_refused(run, tmp_path, name, content, message):
    run()
    (tmp_path / "city" / name).write_text(content)
    with pytest.raises(InputError, match=message):
        requests_of(read_city(tmp_path / "city"))
