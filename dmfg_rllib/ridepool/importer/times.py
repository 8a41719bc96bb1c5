"""Times, in the spellings of databases, data portals and spreadsheets."""

import re
from contextlib import suppress
from datetime import datetime, timedelta
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dmfg_rllib.errors import InputError
from dmfg_rllib.ridepool.importer.cells import map_distinct, numbers
from dmfg_rllib.ridepool.importer.tables import Table

DateOrder = Literal["dmy", "mdy"]

EPOCH = datetime(1970, 1, 1)
# Outside these years a time is a placeholder or an error.
EARLIEST, LATEST = ((datetime(year, 1, 1) - EPOCH).total_seconds() for year in (1990, 2100))
SPREADSHEET_EPOCH_DAYS = (EPOCH - datetime(1899, 12, 30)).days

_PARTS = (
    r"^(?P<date>[^:]+?)[ T,]+(?P<clock>\d\d?:[0-5]\d)(?::(?P<second>[0-5]\d)(?:[.,]\d+)?)? ?"
    r"(?P<half>(?i:[AP]M)?) ?(?P<offset>Z|UTC|[+-]\d\d(?::?\d\d)?|)$"
)
_DATES = ("%Y %m %d", "%d %b %Y", "%b %d %Y", "%Y %b %d", "%d %B %Y", "%B %d %Y", "%d %b %y")
_ORDERED_DATES = {"dmy": ("%d %m %Y", "%d %m %y"), "mdy": ("%m %d %Y", "%m %d %y")}
_YEAR_LAST = re.compile(r"(\d\d?)[/.-](\d\d?)[/.-](\d\d|\d{4})")


class TimeReader:
    """Turns the times in a table's column `role` into local seconds since 1970, or NaN."""

    def __init__(self, table: Table, role: str, order: DateOrder | None, zone: str | None) -> None:
        self._table, self._role, self._order, self._zone = table, role, order, zone

    def seconds(self, column: pa.Array) -> np.ndarray:
        if pa.types.is_timestamp(column.type):
            seconds = _timestamp_seconds(column)
            seconds = self._local(seconds) if column.type.tz else seconds
        elif pa.types.is_string(column.type):
            seconds = self._from_text(column)
        else:
            seconds = self._from_numbers(numbers(column))
        return np.where((seconds >= EARLIEST) & (seconds < LATEST), seconds, np.nan)

    def _from_text(self, column: pa.Array) -> np.ndarray:
        # The cast is many times quicker, but would read a bare date as midnight.
        if pc.all(pc.match_substring(column, ":")).as_py():
            with suppress(pa.ArrowInvalid):
                column[:1].cast(pa.timestamp("us"))  # failing on every row would be slow
                return _timestamp_seconds(column.cast(pa.timestamp("us")))
        day, clock, second, half, offset = pc.extract_regex(column, _PARTS).flatten()
        seconds = map_distinct(day, self._midnight)
        seconds += map_distinct(pc.binary_join_element_wise(clock, half, ":"), _clock_seconds)
        seconds += map_distinct(second, lambda text: int(text or 0))
        offsets = map_distinct(offset, _offset_seconds)
        zoned = ~np.isnan(offsets)
        seconds[zoned] = self._local(seconds[zoned] - offsets[zoned])
        other = day.is_null()
        seconds[np.asarray(other)] = self._from_numbers(numbers(column.filter(other)))
        return seconds

    def _from_numbers(self, values: np.ndarray) -> np.ndarray:
        """Spreadsheets count days, and Unix counts seconds."""
        seconds = np.rint((values - SPREADSHEET_EPOCH_DAYS) * timedelta(days=1).total_seconds())
        unix = (values >= EARLIEST) & (values < LATEST)
        seconds[unix] = self._local(np.floor(values[unix]))
        return seconds

    def _local(self, utc: np.ndarray) -> np.ndarray:
        if np.isnan(utc).all():
            return utc
        if self._zone is None:
            raise InputError(
                f"The times in {self._table.path} are Unix times or carry a time zone. Give the "
                "city's zone, as in --time-zone America/New_York. If they are local times that are "
                "labelled as UTC, give --time-zone UTC."
            )
        instants = pa.array(utc, from_pandas=True).cast(pa.int64())
        return _timestamp_seconds(pc.local_timestamp(instants.cast(pa.timestamp("s", self._zone))))

    def _midnight(self, text: str) -> float:
        parts = _YEAR_LAST.fullmatch(text)
        for spelling in _ORDERED_DATES[self._order_of(parts)] if parts else _DATES:
            with suppress(ValueError):
                midnight = datetime.strptime(re.sub(r"[-/., ]+", " ", text), spelling)
                return (midnight - EPOCH).total_seconds()
        return np.nan

    def _order_of(self, date: re.Match[str]) -> DateOrder:
        """The order given, or else the one that the first day above 12 in the file shows."""
        if int(date[1]) == int(date[2]):
            return "dmy"
        self._order = self._order or self._first_shown_order()
        if self._order is None:
            raise InputError(
                f"The date {date[0]} in {self._table.path} may have the day or the month first, "
                "and no other date in the file shows which. "
                "Add --date-order dmy or --date-order mdy."
            )
        if _shown_order(date[0]) not in (None, self._order):
            raise InputError(
                f"The date {date[0]} in {self._table.path} is not in the order {self._order}. "
                "The file mixes two orders, or --date-order is wrong."
            )
        return self._order

    def _first_shown_order(self) -> DateOrder | None:
        for batch in self._table.batches(on_malformed=lambda lines, why: None):
            dates = pc.extract_regex(batch[self._role], _PARTS).field("date").unique()
            for order in filter(None, map(_shown_order, dates.drop_null().to_pylist())):
                return order
        return None


def _timestamp_seconds(column: pa.Array) -> np.ndarray:
    moments = column.cast(pa.timestamp(column.type.unit)).to_numpy(zero_copy_only=False)
    return np.where(np.isnat(moments), np.nan, moments.astype("datetime64[s]").astype(float))


def _shown_order(text: str) -> DateOrder | None:
    if parts := _YEAR_LAST.fullmatch(text):
        first, second = int(parts[1]), int(parts[2])
        if 1 <= min(first, second) <= 12 < max(first, second) <= 31:
            return "dmy" if first > 12 else "mdy"
    return None


def _clock_seconds(text: str) -> float:
    hours, minutes, half = text.upper().split(":")
    if (hour := int(hours)) > (12 if half else 23):
        return np.nan
    return (hour % 12 + 12 * (half == "PM") if half else hour) * 3600 + int(minutes) * 60


def _offset_seconds(text: str) -> float:
    if text in ("", "Z", "UTC"):
        return 0 if text else np.nan
    seconds = int(text[1:3]) * 3600 + int(text[3:].lstrip(":") or 0) * 60
    return -seconds if text[0] == "-" else seconds
