"""Reads the wanted columns of a CSV or Parquet file, a batch of rows at a time."""

import csv
import io
import re
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial, reduce
from pathlib import Path
from statistics import mode

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as arrow_csv
import pyarrow.parquet as pq

from dmfg_rllib.errors import InputError
from dmfg_rllib.ridepool.importer.header import Header, Layout

SEPARATORS = ",;\t|"
HEAD_BYTES = 1 << 16
HEADER_LINES = 50  # how far down the header may stand
BLOCK_BYTES = 1 << 23
BATCH_ROWS = 1 << 18
MAX_WHOLE_ROWS = 2_000_000
# Every table of ours has numbers in its rows, and no header has one for a name.
_NUMBER = re.compile(r"\s*[-+]?\d+([.,]\d*)?\s*")

Batch = dict[str, pa.Array]  # a column for each role
OnMalformed = Callable[[int, str], None]  # is told the number of lines lost, and why


class Table:
    """A file that has all the columns of one of `layouts`. Opening it reads only its header."""

    def __init__(self, path: Path, layouts: Sequence[Layout], mapping: Mapping[str, str]) -> None:
        if not path.is_file():
            raise InputError(f"{path} is not a file.")
        self.path, match = path, partial(Header, layouts=layouts, mapping=mapping)
        with self._reading(), pa.input_stream(path) as stream:
            head = stream.read(HEAD_BYTES)
            self._csv = None if head.startswith(b"PAR1") else _Csv(path, head, match)
            self.header = self._csv.header if self._csv else match(pq.read_schema(path).names)
        self.header.check(path)

    def batches(self, on_malformed: OnMalformed) -> Iterator[Batch]:
        """Text is trimmed, empty cells are null, and empty rows are left out."""
        with self._reading():
            batches = self._csv.batches(on_malformed) if self._csv else self._parquet_batches()
            yield from (batch for batch in batches if any(map(len, batch.values())))

    def whole(self) -> Batch:
        """All the rows of a small table, none of which may be malformed."""

        def refuse(lines: int, why: str) -> None:
            raise InputError(f"{self.path}: {why}.")

        parts = []
        for batch in self.batches(refuse):
            parts.append(pa.table(batch))
            if sum(map(len, parts)) > MAX_WHOLE_ROWS:
                raise InputError(f"{self.path} has more than {MAX_WHOLE_ROWS:,} rows, the limit.")
        if not parts:
            raise InputError(f"{self.path} has no rows below its header.")
        table = pa.concat_tables(parts)
        return {role: table[role].combine_chunks() for role in table.column_names}

    def _parquet_batches(self) -> Iterator[Batch]:
        names = {role: self.header.names[at] for role, at in self.header.positions.items()}
        with pq.ParquetFile(self.path, pre_buffer=False) as file:
            for batch in file.iter_batches(BATCH_ROWS, columns=list(set(names.values()))):
                for column in batch.schema:
                    if pa.types.is_nested(column.type):
                        raise InputError(f"{self.path}: '{column.name}' holds lists or records.")
                yield {role: _tidy(batch[name]) for role, name in names.items()}

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except (OSError, pa.ArrowException, csv.Error) as error:
            cause = str(error).partition("\n")[0][:200]
            raise InputError(f"Cannot read {self.path} as UTF-8 CSV or Parquet: {cause}") from error


class _Csv:
    """Tells Arrow's reader where the header is, and takes the rows that it finds ragged."""

    def __init__(self, path: Path, head: bytes, match: Callable[[list[str]], Header]) -> None:
        if not head.strip():
            raise InputError(f"{path} is empty.")
        if b"\0" in head:
            raise InputError(f"{path} is not UTF-8 CSV or Parquet. Save it as one of those.")
        lines = [line.decode("utf-8-sig", errors="replace") for line in head.splitlines()]
        readings = (
            (match(_cells(line, separator)), separator, number)
            for number, line in enumerate(lines[:HEADER_LINES], 1)
            for separator in SEPARATORS
        )
        self.header, self._separator, self._top = max(readings, key=lambda each: each[0].fit())
        names = self.header.names
        if not self.header.positions and any(map(_NUMBER.fullmatch, names)):
            raise InputError(
                f"{path} has no header: its rows begin at once, with values such as "
                f"'{self._separator.join(names)[:60]}'. Add a first line that names the "
                f"columns, among them {self.header.wanted}."
            )
        self._path, self._has_rows = path, len(head) == HEAD_BYTES or len(lines) > self._top
        self._named = max((at + 1 for at, name in enumerate(names) if name.strip()), default=0)
        # Arrow takes rows of one width, and a whole file may be wider or narrower than its header.
        sample = (_cells(line, self._separator) for line in lines[self._top : 200])
        self._width = mode([len(cells) for cells in sample if self._fits(cells)] or [len(names)])

    def batches(self, on_malformed: OnMalformed) -> Iterator[Batch]:
        if not self._has_rows:
            return
        ragged: deque[str] = deque()  # filled by the reader's threads

        def set_aside(row: arrow_csv.InvalidRow) -> str:
            ragged.append(row.text)
            return "skip"

        names = [str(at) for at in range(self._width)]
        # The first column tells an empty row from one that only lacks the wanted values.
        types = {"0": pa.binary()} | {str(at): pa.string() for at in self.header.positions.values()}
        with arrow_csv.open_csv(
            self._path,
            arrow_csv.ReadOptions(skip_rows=self._top, column_names=names, block_size=BLOCK_BYTES),
            arrow_csv.ParseOptions(
                delimiter=self._separator, newlines_in_values=True, invalid_row_handler=set_aside
            ),
            arrow_csv.ConvertOptions(column_types=types, include_columns=list(types)),
        ) as reader:
            for rows in reader:
                batch = {role: _tidy(rows[str(at)]) for role, at in self.header.positions.items()}
                filled = reduce(pc.or_, map(pc.is_valid, batch.values()))
                if filled.false_count:
                    filled = pc.or_(filled, pc.match_substring_regex(rows["0"], r"\S"))
                    batch = {role: column.filter(filled) for role, column in batch.items()}
                yield batch
                yield self._recover(ragged, on_malformed)
        yield self._recover(ragged, on_malformed)

    def _fits(self, cells: list[str]) -> bool:
        """Whether a row differs from the header only in empty last fields."""
        return len(cells) >= self._named and not "".join(cells[len(self.header.names) :]).strip()

    def _recover(self, ragged: deque[str], on_malformed: OnMalformed) -> Batch:
        kept = []
        while ragged:
            if not (text := ragged.popleft()).strip(f' \t"{self._separator}'):
                continue
            if self._fits(cells := _cells(text, self._separator)):
                kept.append(cells)
                continue
            why = f"the row '{text[:60]}' has {len(cells)} fields, and the header has {self._named}"
            on_malformed(len(text.splitlines()), why)  # an unclosed quote joins many lines
        return {
            role: _tidy(pa.array([cells[at] for cells in kept], pa.string()))
            for role, at in self.header.positions.items()
        }


def _cells(line: str, separator: str) -> list[str]:
    rows = csv.reader(io.StringIO(line, newline=""), delimiter=separator, skipinitialspace=True)
    return next(rows, [])


def _tidy(column: pa.Array) -> pa.Array:
    if pa.types.is_dictionary(column.type):
        column = column.dictionary_decode()
    if column.type not in (pa.string(), pa.large_string(), pa.string_view()):
        return column
    text = pc.utf8_trim(column.cast(pa.string()), ' \t"\N{NO-BREAK SPACE}')
    return pc.if_else(pc.equal(text, ""), None, text)
