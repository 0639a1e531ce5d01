"""Reads CSV, TSV and Parquet files."""

import collections
import contextlib
import csv
import io
import itertools
import logging
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import Any

import charset_normalizer
import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

from optax_adasecant.training.data import labels
from optax_adasecant.training.data.cells import MISSING, pc, tidy
from optax_adasecant.training.data.raw import RawSplit, check_size
from optax_adasecant.training.data.spelling import folded, respelt
from optax_adasecant.training.errors import TrainingError, explained, listed
from optax_adasecant.training.memory import check_memory

_logger = logging.getLogger(__name__)

MAX_TEXT_BYTES = 2**32
_ENCODINGS = ["ascii", "utf_8", "utf_16", "utf_16_le", "utf_16_be", "cp1252"]
_SEPARATORS = ",;\t|"
_HEAD_LINES = 50
_HEAD_CHARACTERS = 2**22
# A cell as text, and as a number.
_BYTES_A_CELL = 16


def read_table(
    path: Path, label_column: str | None, ignored: Sequence[str] = (), expected: Sequence[str] = ()
) -> RawSplit:
    """Reads a table, with its labels if it has `label_column`.

    Args:
      path: A Parquet file, or text with a header.
      label_column: The name of the labels' column.
      ignored: Columns to leave out.
      expected: Other columns that the header is known to have.
    """
    known = [*expected, *ignored, *filter(None, [label_column])]
    with explained(f"cannot read {path}", OSError, ValueError, pa.ArrowException):
        is_parquet = path.suffix.lower() in (".parquet", ".pq")
        table = _read_parquet(path) if is_parquet else _read_text(path, known)
        table = _with_tidy_names(table, known, str(path))
        if absent := sorted(set(ignored) - set(table.column_names)):
            raise TrainingError(
                f"{path} has no column {listed(absent)} to ignore; "
                f"it has {listed(table.column_names)}"
            )
        if table.num_rows == 0:
            raise TrainingError(f"{path} has no rows")
        found = _labels(table[label_column]) if label_column in table.column_names else None
    kept = [name for name in table.column_names if name not in (label_column, *ignored)]
    return RawSplit(table.select(kept), found, str(path))


def from_frame(frame: Any, expected: Collection[str]) -> pa.Table:
    """A pandas or Polars data frame, or an Arrow table."""
    with explained("cannot read the data frame", pa.ArrowException):
        return _with_tidy_names(pa.table(frame), expected, "the data frame")


def _with_tidy_names(table: pa.Table, known: Collection[str], source: str) -> pa.Table:
    """Spells names as they are known, and drops columns with none, such as pandas's index."""
    names = [name.strip() for name in table.column_names]
    others, unmet = [name for name in names if name not in known], set(known).difference(names)
    spelling = dict(zip(others, respelt(others, sorted(unmet)), strict=True))
    names = [spelling.get(name, name) for name in names]
    named = [at for at, name in enumerate(names) if name and not name.startswith("__index_level_")]
    for at, name in enumerate(names[1:], start=1):
        if not name and table.column(at).null_count < table.num_rows:
            _logger.warning("%s: column %d is left out, as it has no name", source, at + 1)
    counts = collections.Counter(names[at] for at in named)
    if repeated := [name for name, count in counts.items() if count > 1]:
        raise TrainingError(f"{source}: several columns are called {listed(repeated)}")
    renamed = table.select(named).rename_columns(list(counts))
    return renamed.replace_schema_metadata(table.schema.metadata)


def _read_parquet(path: Path) -> pa.Table:
    with path.open("rb") as file, pyarrow.parquet.ParquetFile(file) as parquet:
        about = parquet.metadata
        check_size((about.num_rows, about.num_columns), path, _BYTES_A_CELL)
        groups = (about.row_group(group) for group in range(about.num_row_groups))
        check_memory(3 * sum(group.total_byte_size for group in groups), path, "use fewer rows")
        return parquet.read(use_threads=False)


def _read_text(path: Path, known_names: Collection[str]) -> pa.Table:
    """Every cell stays text, so that 007 and 1,5 reach `cells` as they were written."""
    text = _decoded(path)
    names, separator, start = _header(text[:_HEAD_CHARACTERS], known_names, path)
    check_size((text.count("\n") + 1, len(names)), path, _BYTES_A_CELL)
    if not text[start:].strip():
        raise TrainingError(f"{path} has no rows below its header")

    def skip_if_blank(row: Any) -> str:
        return "error" if row.text.strip(separator + ' \t"') else "skip"

    table = pyarrow.csv.read_csv(
        pa.py_buffer(text[start:].encode()),
        pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=2**24),
        pyarrow.csv.ParseOptions(
            delimiter=separator, newlines_in_values=True, invalid_row_handler=skip_if_blank
        ),
        pyarrow.csv.ConvertOptions(
            column_types=dict.fromkeys(names, pa.large_string()),
            null_values=[""],
            strings_can_be_null=True,
        ),
    )
    # Arrow takes all that follows a quotation mark with no partner for the last cell.
    last = "".join(table.columns[-1][-1:].drop_null().to_pylist())
    if "\n" in last.strip() and not text.rstrip(separator + " \r\n").endswith('"'):
        raise TrainingError(f"{path}: the quotation mark before {last[:30]!r} is never closed")
    return _without_empty_rows(table).replace_schema_metadata({"separator": separator})


def _decoded(path: Path) -> str:
    size = path.stat().st_size
    if size > MAX_TEXT_BYTES:
        raise TrainingError(f"{path} has {size:,} bytes, more than the limit of {MAX_TEXT_BYTES:,}")
    check_memory(5 * size, path, "use fewer rows")
    match = charset_normalizer.from_bytes(
        path.read_bytes(), cp_isolation=_ENCODINGS, threshold=10, preemptive_behaviour=False
    ).best()
    if match is None or "\0" in str(match):
        raise TrainingError(f"{path} is not text in UTF-8, UTF-16 or Windows-1252")
    return str(match)


def _header(head: str, known_names: Collection[str], path: Path) -> tuple[list[str], str, int]:
    """The row with most of the known names, or else the first; its separator; where it ends."""
    lines = list(itertools.islice(io.StringIO(head, newline=""), _HEAD_LINES))
    wanted = set(map(folded, known_names))

    def rows() -> Iterator[tuple[list[str], str, int]]:
        for separator in _SEPARATORS:
            reader = csv.reader(lines, delimiter=separator, skipinitialspace=separator != "\t")
            with contextlib.suppress(csv.Error):
                for cells in reader:
                    if any(names := [cell.strip() for cell in cells]):
                        yield names, separator, reader.line_num

    def merit(row: tuple[list[str], str, int]) -> tuple[int, ...]:
        names, _, line = row
        known, filled = len(wanted.intersection(map(folded, names))), sum(map(bool, names))
        # A title may be the same word as the label column's name, but it stands alone.
        return known, bool(known and filled > 1), -line, filled

    if (best := max(rows(), key=merit, default=None)) is None:
        raise TrainingError(f"{path} is empty")
    if merit(best)[0] == 1:
        # Below a row that is too full for a title, the one known name was a value, like `y`.
        fullness = max(3, merit(best)[-1])
        best = next(
            (r for r in rows() if r[1] == best[1] and merit(r)[-1] >= fullness and r[2] < best[2]),
            best,
        )
    names, separator, line = best
    # pandas calls columns 0, 1, 2 if they have no names, and those do make a header.
    numbers = [name for name in names if labels.NUMBER.fullmatch(name)]
    is_count = len(numbers) > 1 and numbers == [str(at) for at in range(len(numbers))]
    if 2 * len(numbers) > len(names) and not is_count and not merit(best)[0]:
        raise TrainingError(f"{path} has no header with the columns' names: {listed(names, 4)}")
    return names, separator, sum(map(len, lines[:line]))


def _without_empty_rows(table: pa.Table) -> pa.Table:
    empty = np.ones(table.num_rows, bool)
    for column in table.columns:
        empty &= tidy(column, ("",)).is_null().to_numpy()
        if not empty.any():
            return table
    return table.filter(~empty)


def _labels(column: Any) -> np.ndarray:
    text = tidy(column, ("", "nan", "NaN")).fill_null("")
    if pa.types.is_boolean(column.type):
        text = pc.utf8_capitalize(text)
    encoded = text.combine_chunks().dictionary_encode()
    return labels.from_text(encoded.dictionary.to_pylist(), MISSING)[encoded.indices.to_numpy()]
