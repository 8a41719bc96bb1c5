"""Reads the wanted columns of a CSV or Parquet file, a batch of rows at a time."""

import csv
import io
import re
from collections import Counter, deque
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import reduce
from itertools import product
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as arrow_csv
import pyarrow.parquet as pq

from dmfg_rllib.errors import InputError
from dmfg_rllib.ridepool.importer.columns import Layout, locate

SEPARATORS = ",;\t|"
HEAD_BYTES = 1 << 16
HEADER_LINES = 50  # how far down the header may stand
BLOCK_BYTES = 1 << 23
BATCH_ROWS = 1 << 18
MAX_WHOLE_ROWS = 2_000_000
# Every table of ours has numbers in its rows, and no header has one for a name.
_NUMBER = re.compile(r"\s*[-+]?\d+([.,]\d*)?\s*")

Batch = dict[str, pa.Array]


class Table:
    """A file that has all the columns of one of `layouts`. Opening it reads only its header."""

    def __init__(self, path: Path, layouts: Sequence[Layout], mapping: Mapping[str, str]) -> None:
        self.path, self._layouts, self._mapping = path, layouts, mapping
        self.malformed, self.first_malformed = 0, ""  # rows with a wrong number of fields
        if not path.is_file():
            raise InputError(f"{path} is not a file.")
        with self._reading(), pa.input_stream(path) as stream:
            head = stream.read(HEAD_BYTES)
            self._parquet = head.startswith(b"PAR1")
            if self._parquet:
                self._header = pq.read_schema(path).names
            else:
                self._find_header(head)
        self.positions = self._positions()

    def batches(self) -> Iterator[Batch]:
        """Columns by role. Text is trimmed, empty cells are null, and empty rows are left out."""
        self.malformed = 0
        with self._reading():
            yield from self._parquet_batches() if self._parquet else self._csv_batches()

    def whole(self) -> Batch:
        """All the rows of a small table, none of which may be malformed."""
        batches, rows = [], 0
        for batch in self.batches():
            batches.append(pa.table(batch))
            if (rows := rows + len(batches[-1])) > MAX_WHOLE_ROWS:
                raise InputError(f"{self.path} has more than {MAX_WHOLE_ROWS:,} rows, the limit.")
        if self.malformed:
            raise InputError(f"{self.path}: {self.first_malformed}.")
        if not rows:
            raise InputError(f"{self.path} has no rows below its header.")
        table = pa.concat_tables(batches)
        return {role: table[role].combine_chunks() for role in self.positions}

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except (OSError, pa.ArrowException, csv.Error) as error:
            cause = str(error).partition("\n")[0][:200]
            raise InputError(f"Cannot read {self.path} as UTF-8 CSV or Parquet: {cause}") from error

    def _positions(self) -> dict[str, int]:
        found, missing = locate(self._header, self._layouts, self._mapping)
        if (
            missing
            and not found
            and not self._parquet
            and any(map(_NUMBER.fullmatch, self._header))
        ):
            raise InputError(
                f"{self.path} has no header: its rows begin at once, with values such as "
                f"'{self._separator.join(self._header)[:60]}'. Add a first line that names the "
                f"columns, among them {', '.join(self._mapping.get(r, r) for r in missing)}."
            )
        if missing:
            wanted = ", ".join(self._mapping.get(role, role) for role in missing)
            has = ", ".join(name.strip() for name in self._header)[:400]
            raise InputError(
                f"{self.path} has no column for {wanted}. Its columns are: {has}. "
                f"Name the right one with --column {missing[0]}=NAME."
            )
        for first, *others in found.values():
            if others:
                raise InputError(f"{self.path} has two columns named '{self._header[first]}'.")
        return {role: first for role, (first,) in found.items()}

    def _find_header(self, head: bytes) -> None:
        """Take the first line and separator that name the most columns, and note the layout."""
        if not head.strip():
            raise InputError(f"{self.path} is empty.")
        if b"\0" in head:
            raise InputError(f"{self.path} is not UTF-8 CSV or Parquet. Save it as one of those.")
        raw_lines = head.splitlines(keepends=True)
        lines = [line.decode("utf-8-sig", errors="replace") for line in raw_lines[:200]]

        def fit(candidate: tuple[int, str]) -> tuple[bool, int, int]:
            cells = _cells(lines[candidate[0]], candidate[1])
            found, missing = locate(cells, self._layouts, self._mapping)
            return not missing, len(found), len(cells)

        at, self._separator = max(product(range(len(lines))[:HEADER_LINES], SEPARATORS), key=fit)
        self._skip_bytes = sum(map(len, raw_lines[: at + 1]))
        self._header = header = _cells(lines[at], self._separator)
        self._named = max((i + 1 for i, name in enumerate(header) if name.strip()), default=0)
        # Rows may end in more or fewer empty fields than the header does.
        rows = [_cells(line, self._separator) for line in lines[at + 1 :]]
        widths = Counter(len(row) for row in rows if self._fits_header(row))
        self._width = widths.most_common(1)[0][0] if widths else len(header)
        self._has_rows = len(head) == HEAD_BYTES or bool(head[self._skip_bytes :].strip())

    def _fits_header(self, cells: list[str]) -> bool:
        return len(cells) >= self._named and not "".join(cells[len(self._header) :]).strip()

    def _parquet_batches(self) -> Iterator[Batch]:
        names = {role: self._header[at] for role, at in self.positions.items()}
        with pq.ParquetFile(self.path, pre_buffer=False) as file:
            for batch in file.iter_batches(BATCH_ROWS, columns=list(set(names.values()))):
                yield {role: _tidy(batch[name]) for role, name in names.items()}

    def _csv_batches(self) -> Iterator[Batch]:
        if not self._has_rows:
            return
        odd_rows: deque[str] = deque()  # filled by the reader's threads

        def set_aside(row: arrow_csv.InvalidRow) -> str:
            odd_rows.append(row.text)
            return "skip"

        # The first column tells an empty row from one that only lacks the wanted values.
        types = {"0": pa.binary()} | {str(at): pa.string() for at in self.positions.values()}
        with pa.input_stream(self.path) as stream:
            stream.read(self._skip_bytes)
            reader = arrow_csv.open_csv(
                stream,
                arrow_csv.ReadOptions(
                    column_names=[str(at) for at in range(self._width)], block_size=BLOCK_BYTES
                ),
                arrow_csv.ParseOptions(
                    delimiter=self._separator,
                    newlines_in_values=True,
                    invalid_row_handler=set_aside,
                ),
                arrow_csv.ConvertOptions(column_types=types, include_columns=list(types)),
            )
            with reader:
                for rows in reader:
                    batch = {role: _tidy(rows[str(at)]) for role, at in self.positions.items()}
                    filled = reduce(pc.or_, map(pc.is_valid, batch.values()))
                    if filled.false_count:
                        filled = pc.or_(filled, pc.match_substring_regex(rows["0"], r"\S"))
                        batch = {role: column.filter(filled) for role, column in batch.items()}
                    yield batch
                    yield self._recover(odd_rows)
        yield self._recover(odd_rows)

    def _recover(self, odd_rows: deque[str]) -> Batch:
        """Of the rows of an unusual width, keep those that differ only in empty last fields."""
        kept = []
        while odd_rows:
            text = odd_rows.popleft()
            if not text.strip(f' \t"{self._separator}'):
                continue
            if self._fits_header(cells := _cells(text, self._separator)):
                kept.append(cells)
                continue
            # An unclosed quote makes one row of many lines.
            self.malformed += len(text.splitlines())
            self.first_malformed = self.first_malformed or (
                f"the row '{text[:60]}' has {len(cells)} fields, and the header has {self._named}"
            )
        return {
            role: _tidy(pa.array([cells[at] for cells in kept], pa.string()))
            for role, at in self.positions.items()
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
