"""Reads a table of any format, tidies its names, and sets its labels apart."""

import collections
import logging
from collections.abc import Collection
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet

from optax_adasecant.training.data import delimited
from optax_adasecant.training.data.cells import TOTALS, are_in, pc, with_decimal_mark
from optax_adasecant.training.data.raw import RawSplit, Reading, check_size
from optax_adasecant.training.data.spelling import respelt
from optax_adasecant.training.errors import TrainingError, explained, listed
from optax_adasecant.training.memory import check_memory

_logger = logging.getLogger(__name__)

_PARQUET, _WORKBOOKS = (".parquet", ".pq"), (".xlsx", ".xlsm")
_TEXT = [a + b for a in (".csv", ".tsv", ".tab", ".txt") for b in ("", ".gz", ".bz2", ".zst")]
SUFFIXES = (*_TEXT, *_PARQUET, *_WORKBOOKS)


def read_table(path: Path, reading: Reading) -> RawSplit:
    """Every row below the header, with its label if the table has that column."""
    label, ignored = reading.label_column, reading.ignore_columns
    known = [*reading.columns, *ignored, *filter(None, [label])]
    with explained(f"cannot read {path}", OSError, ValueError, pa.ArrowException):
        if path.suffix.lower() in _PARQUET:
            table = _read_parquet(path)
        elif path.suffix.lower() in _WORKBOOKS:
            table = delimited.read_workbook(path, known)
        else:
            table = delimited.read_text(path, known, reading.encodings)
        whole, table = table, _tidied(table, known, str(path))
        if absent := sorted(set(ignored) - set(table.column_names)):
            raise TrainingError(
                f"{path} has no column {listed(absent)} to ignore; "
                f"it has {listed(table.column_names)}"
            )
        labels = None
        if label is not None and label in table.column_names:
            column = table[label]
            if not reading.literal and (notes := _headers_and_totals(whole, column)).any():
                _logger.warning("%s: repeated headers and totals, not data: %d", path, notes.sum())
                column = pc.if_else(notes, None, column)
            labels = pa.table({label: column}, metadata=table.schema.metadata)
    kept = [name for name in table.column_names if name not in (label, *ignored)]
    return RawSplit(table.select(kept), labels, str(path))


def from_frame(frame: Any, expected: Collection[str]) -> pa.Table:
    """A pandas or Polars data frame, or an Arrow table."""
    with explained("cannot read the data frame", pa.ArrowException):
        return _tidied(pa.table(frame), expected, "the data frame")


def _read_parquet(path: Path) -> pa.Table:
    with path.open("rb") as file, pyarrow.parquet.ParquetFile(file) as parquet:
        about = parquet.metadata
        check_size((about.num_rows, about.num_columns), path, delimited.BYTES_A_CELL)
        groups = (about.row_group(group) for group in range(about.num_row_groups))
        check_memory(3 * sum(group.total_byte_size for group in groups), path, "use fewer rows")
        return parquet.read(use_threads=False)


def _tidied(table: pa.Table, known: Collection[str], source: str) -> pa.Table:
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
    return with_decimal_mark(renamed.replace_schema_metadata(table.schema.metadata))


def _headers_and_totals(table: pa.Table, labels: Any) -> np.ndarray:
    """Marks the rows that repeat the header, or sum up the rows above them."""
    notes = np.ones(table.num_rows, bool)
    for name, column in zip(table.column_names, table.columns, strict=True):
        notes[notes] = are_in(column.filter(notes), [name.lower()])
    # The last row with a label in each part of the file.
    filled = np.flatnonzero(~are_in(labels, [""]))
    closing = filled[np.append(notes[filled], True)[1:]]
    for column, rows in [(labels, filled), *((column, closing) for column in table.columns)]:
        totals = rows[are_in(column.take(rows), TOTALS)]
        # More often than once in each part, it is a word like any other.
        if len(totals) and are_in(column, TOTALS).sum() <= len(closing):
            notes[totals] = True
    return notes
