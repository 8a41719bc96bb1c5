"""Manhattan's streets and published TLC files, where they are at hand."""

import csv
import os
from datetime import date
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest

from dmfg_rllib.ridepool.checker import violations
from dmfg_rllib.ridepool.city import read_city
from dmfg_rllib.ridepool.day import Day
from dmfg_rllib.ridepool.importer.pipeline import Sources, import_city
from dmfg_rllib.ridepool.metrics import measure
from dmfg_rllib.ridepool.myopic import play_myopic
from dmfg_rllib.ridepool.settings import RidePoolSettings

DATA = Path(os.environ.get("DMFG_DATA", Path(__file__).parents[3] / "shared" / "data"))
TEST_DAY = date(2016, 4, 4)

pytestmark = pytest.mark.skipif(
    not (DATA / "manhattan").is_dir(), reason="no Manhattan data: name its folder in DMFG_DATA"
)


@pytest.fixture(scope="module")
def imported(tmp_path_factory):
    files = [*sorted((DATA / "tlc").glob("*_20*")), DATA / f"manhattan/trips/{TEST_DAY}.parquet"]
    streets = {name: DATA / f"manhattan/{name}.csv" for name in ("nodes", "edges", "zones")}
    out = tmp_path_factory.mktemp("real") / "city"
    return files, import_city(Sources(files, **streets), out), read_city(out)


def rows_in(path):
    if path.suffix == ".parquet":
        return pq.read_metadata(path).num_rows
    return sum(map(any, csv.reader(path.read_text().splitlines()))) - 1


def test_every_tlc_layout_is_read(imported):
    files, report, city = imported
    assert report["rows"] == sum(map(rows_in, files))
    assert report["dropped"]["bad_time"] == report["dropped"]["malformed_row"] == 0
    months = {f"{day:%Y-%m}" for day in city.days}
    assert [path.name for path in files if not any(month in path.name for month in months)] == []
    # The first row of the 2015 file: 19:05:39, from 40.75011 -73.99390 to 40.75062 -73.97478.
    time, *ends = np.ravel(city.requests(date(2015, 1, 15)))
    assert time == 68_739
    assert city.streets.lat[ends] == pytest.approx([40.75011, 40.75062], abs=0.001)
    assert city.streets.lon[ends] == pytest.approx([-73.99390, -73.97478], abs=0.001)


def test_the_test_day_has_its_known_size_and_median_trip(imported):
    city = imported[2]
    _, origin, destination = city.requests(TEST_DAY)
    assert len(origin) == 296_221
    assert np.median(city.travel[origin, destination]) == 489


def test_co_keeps_every_rule_through_a_rush_hour(imported):
    day = Day(imported[2], RidePoolSettings(), TEST_DAY, start=8 * 3600, batches=60)
    log = play_myopic(day)
    assert measure([log])["served"] > 1000
    assert violations(log) == []
