"""The readers of tables and times, on files that have nothing to do with trips."""

from datetime import datetime, timedelta

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from dmfg_rllib.errors import InputError
from dmfg_rllib.ridepool.importer.cells import numbers
from dmfg_rllib.ridepool.importer.tables import Table
from dmfg_rllib.ridepool.importer.times import TimeReader

READINGS = {"time": ("time", "timestamp"), "load": ("load_kwh",)}


@pytest.fixture
def table(tmp_path):
    def table(text, name="meter.csv", **mapping):
        with pa.output_stream(tmp_path / name) as file:  # compresses by the name's ending
            file.write(text.encode())
        return Table(tmp_path / name, [READINGS], mapping)

    return table


def times_of(table, zone=None):
    seconds = TimeReader(table, "time", None, zone).seconds(table.whole()["time"])
    return [str(datetime(1970, 1, 1) + timedelta(seconds=each)) for each in seconds]


@pytest.mark.parametrize("name", ["meter.csv", "meter.csv.bz2", "it's [1]*.csv"])
def test_a_caller_brings_its_own_columns(table, name):
    text = '"Meter 7\r\n\r\nUsed (kWh);Time Stamp\r\n0,5;01.02.2024 10:00\n2;13.02.2024 11:00'
    readings = table(text, name, load="used kwh")
    assert numbers(readings.whole()["load"]).tolist() == [0.5, 2]
    assert times_of(readings) == ["2024-02-01 10:00:00", "2024-02-13 11:00:00"]


@pytest.mark.parametrize(
    ("spelling", "time"),
    [
        ("03/03/2024 0:30 PM", "2024-03-03 12:30:00"),
        ("2024-03-03 12:00:07 +05", "2024-03-03 07:00:07"),
        ("2024-03-03 23:45-0030", "2024-03-04 00:15:00"),
    ],
)
def test_rare_spellings_of_a_time(table, spelling, time):
    assert times_of(table(f"time,load_kwh\n{spelling},1\n"), zone="UTC") == [time]


def test_each_pass_reports_the_lines_that_it_loses(table):
    readings = table('time,load_kwh\na,1\nb\nc,3,,\n"d,4\ne,5\n')
    for _ in range(2):
        lost = {}
        batches = list(readings.batches(lost.__setitem__))
        assert [time for batch in batches for time in batch["time"].to_pylist()] == ["a", "c"]
        assert list(lost) == [1, 2]
        assert lost[1] == "the row 'b' has 1 fields, and the header has 2"


@pytest.mark.parametrize("end", ["", "\n", "\r\n ", "\n\n,\n"])
def test_a_header_alone_has_no_rows(table, end):
    with pytest.raises(InputError, match="no rows below its header"):
        table(f"time,load_kwh{end}").whole()


def test_a_parquet_column_of_lists_is_refused(tmp_path):
    pq.write_table(pa.table({"time": ["a"], "load_kwh": [[1, 2]]}), tmp_path / "meter.parquet")
    with pytest.raises(InputError, match="'load_kwh' holds lists"):
        Table(tmp_path / "meter.parquet", [READINGS], {}).whole()
