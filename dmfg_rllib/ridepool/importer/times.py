"""Pickup times, in the spellings of TLC files, data portals and spreadsheets."""

import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from datetime import date, datetime
from pathlib import Path
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dmfg_rllib.errors import InputError
from dmfg_rllib.ridepool.city import DAY_SECONDS
from dmfg_rllib.ridepool.importer.cells import map_distinct, numbers

DateOrder = Literal["dmy", "mdy"]

EPOCH = date(1970, 1, 1)
# Outside these years a time is a placeholder or an error.
EARLIEST, LATEST = ((date(year, 1, 1) - EPOCH).days * DAY_SECONDS for year in (1990, 2100))
SPREADSHEET_EPOCH_DAYS = (EPOCH - date(1899, 12, 30)).days

_PARTS = (
    r"^(?P<date>[^:]+?)[ T,]+(?P<clock>\d\d?:[0-5]\d)(?::(?P<second>[0-5]\d)(?:[.,]\d+)?)? ?"
    r"(?P<half>(?i:[AP]M)?) ?(?P<offset>Z|UTC|[+-]\d\d(?::?\d\d)?|)$"
)
_YEAR_LAST = re.compile(r"(\d\d?)[/.-](\d\d?)[/.-](\d\d|\d{4})")
_PLAIN_FORMATS = (
    "%Y %m %d",
    "%d %b %Y",
    "%b %d %Y",
    "%Y %b %d",
    "%d %B %Y",
    "%B %d %Y",
    "%d %b %y",
)


class TimeReader:
    """Turns one file's times into seconds since 1970 on the city's clock, or NaN."""

    def __init__(
        self,
        path: Path,
        all_times: Callable[[], Iterable[pa.Array]],
        order: DateOrder | None,
        time_zone: str | None,
    ) -> None:
        self._path, self._all_times = path, all_times
        self._order, self._time_zone = order, time_zone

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
        seconds = map_distinct(day, self._days) * DAY_SECONDS
        seconds += map_distinct(pc.binary_join_element_wise(clock, half, " "), _clock_seconds)
        seconds += map_distinct(second, lambda text: int(text or 0))
        offsets = map_distinct(offset, _offset_seconds)
        zoned = ~np.isnan(offsets)
        seconds[zoned] = self._local(seconds[zoned] - offsets[zoned])
        other = day.is_null()
        seconds[np.asarray(other)] = self._from_numbers(numbers(column.filter(other)))
        return seconds

    def _from_numbers(self, values: np.ndarray) -> np.ndarray:
        """Spreadsheets count days, and Unix counts seconds."""
        seconds = np.rint((values - SPREADSHEET_EPOCH_DAYS) * DAY_SECONDS)
        unix = (values >= EARLIEST) & (values < LATEST)
        seconds[unix] = self._local(np.floor(values[unix]))
        return seconds

    def _local(self, utc: np.ndarray) -> np.ndarray:
        if np.isnan(utc).all():
            return utc
        if self._time_zone is None:
            raise InputError(
                f"The times in {self._path} are Unix times or carry a time zone. Give the city's "
                "zone, as in --time-zone America/New_York. If they are local times that are "
                "labelled as UTC, give --time-zone UTC."
            )
        instants = pa.array(utc, from_pandas=True).cast(pa.int64())
        return _timestamp_seconds(
            pc.local_timestamp(instants.cast(pa.timestamp("s", self._time_zone)))
        )

    def _days(self, text: str) -> float:
        if not (parts := _YEAR_LAST.fullmatch(text)):
            return _parse_days(text, _PLAIN_FORMATS)
        order = "dmy" if int(parts[1]) == int(parts[2]) else self._date_order(text)
        if _shown_order(text) not in (None, order):
            raise InputError(
                f"The date {text} in {self._path} is not in the order {order}. "
                "The file mixes two orders, or --date-order is wrong."
            )
        day_and_month = "%d %m" if order == "dmy" else "%m %d"
        return _parse_days(text, (f"{day_and_month} %Y", f"{day_and_month} %y"))

    def _date_order(self, example: str) -> DateOrder:
        """The order given, or else the one that the first day above 12 in the file shows."""
        if self._order is None:
            dates = (
                text
                for column in self._all_times()
                for text in pc.extract_regex(column, _PARTS).field("date").unique().to_pylist()
            )
            self._order = next(filter(None, map(_shown_order, dates)), None)
        if self._order is None:
            raise InputError(
                f"The date {example} in {self._path} may have the day or the month first, and no "
                "other date in the file shows which. Add --date-order dmy or --date-order mdy."
            )
        return self._order


def _timestamp_seconds(column: pa.Array) -> np.ndarray:
    moments = column.cast(pa.timestamp(column.type.unit)).to_numpy(zero_copy_only=False)
    return np.where(np.isnat(moments), np.nan, moments.astype("datetime64[s]").astype(float))


def _shown_order(text: str | None) -> DateOrder | None:
    if parts := _YEAR_LAST.fullmatch(text or ""):
        first, second = int(parts[1]), int(parts[2])
        if 1 <= min(first, second) <= 12 < max(first, second) <= 31:
            return "dmy" if first > 12 else "mdy"
    return None


def _parse_days(text: str, formats: Iterable[str]) -> float:
    words = re.sub(r"[-/., ]+", " ", text)
    for spelling in formats:
        try:
            return (datetime.strptime(words, spelling).date() - EPOCH).days
        except ValueError:
            continue
    return np.nan


def _clock_seconds(text: str) -> float:
    clock, half = text.upper().split(" ")
    hour, minute = map(int, clock.split(":"))
    if hour > (12 if half else 23):
        return np.nan
    if half:
        hour = hour % 12 + 12 * (half == "PM")
    return hour * 3600 + minute * 60


def _offset_seconds(text: str) -> float:
    if not text:
        return np.nan
    if text in ("Z", "UTC"):
        return 0
    seconds = int(text[1:3]) * 3600 + int(text[3:].lstrip(":") or 0) * 60
    return -seconds if text[0] == "-" else seconds
