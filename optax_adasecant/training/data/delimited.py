"""Reads CSV and its kin, and workbooks by way of CSV. Every cell stays text, as it was written."""

import contextlib
import csv
import io
import itertools
import logging
import zipfile
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.csv

from optax_adasecant.training.data.cells import NUMBER
from optax_adasecant.training.data.raw import check_size
from optax_adasecant.training.data.spelling import folded
from optax_adasecant.training.errors import TrainingError, explained, listed
from optax_adasecant.training.memory import check_memory

_logger = logging.getLogger(__name__)

MAX_TEXT_BYTES = 2**32
# A cell as text, and as a number.
BYTES_A_CELL = 16
_HEAD_LINES = 50


def read_text(path: Path, known: Collection[str], encodings: Sequence[str]) -> pa.Table:
    """Reads a file, compressed or plain, whose header is the row with the `known` names."""
    from bs4 import UnicodeDammit  # Slow to import.

    _check_bytes(path.stat().st_size, path)
    with pa.input_stream(path) as stream, io.BytesIO() as content:
        while chunk := stream.read(2**24):
            content.write(chunk)
            _check_bytes(content.tell(), path)
        decoded = UnicodeDammit(content.getvalue() or b"\n", user_encodings=list(encodings))
    text = decoded.unicode_markup or ""
    # Past the byte-order mark's encoding and those that we name, it would guess.
    if decoded.original_encoding not in (decoded.detector.sniffed_encoding, *encodings) or (
        decoded.contains_replacement_characters or "\0" in text
    ):
        raise TrainingError(f"{path} is not text in {' or '.join(encodings)}; pass --encoding")
    _logger.info("%s is text in %s", path, decoded.original_encoding)
    del decoded
    # Files that were joined have a byte-order mark each.
    return _table(text.replace("\ufeff", ""), known, path, ",;\t|")


def read_workbook(path: Path, known: Collection[str]) -> pa.Table:
    """Reads the first sheet with the `known` names."""
    import python_calamine as calamine

    with explained(f"cannot read {path}", zipfile.BadZipFile, calamine.CalamineError):
        with zipfile.ZipFile(path) as archive:
            _check_bytes(sum(member.file_size for member in archive.infolist()), path)
        book = calamine.load_workbook(path)
        sheets = [book.get_sheet_by_name(n, load_merged_cells=False) for n in book.sheet_names]
    if not (sheets := [sheet for sheet in sheets if sheet.height]):
        raise TrainingError(f"{path} is empty")

    def rows(sheet: Any) -> Iterable[list[str]]:
        for row in sheet.iter_rows():
            yield [str(c).removesuffix(".0") if isinstance(c, float) else str(c) for c in row]

    best = max(sheets, key=lambda sheet: _header(rows(sheet), known)[0][:2])
    if unused := [sheet.name for sheet in sheets if sheet is not best]:
        _logger.warning("%s: sheets that are not used: %s", path, listed(unused))
    csv.writer(text := io.StringIO()).writerows(rows(best))
    return _table(text.getvalue(), known, path, ",")


def _check_bytes(size: int, path: Path) -> None:
    if size > MAX_TEXT_BYTES:
        raise TrainingError(f"{path} holds more than the limit of {MAX_TEXT_BYTES:,} bytes")
    check_memory(5 * size, path, "use fewer rows")


def _reader(lines: Iterable[str], separator: str, *, strict: bool = False) -> Any:
    csv.field_size_limit(2**31 - 1)
    return csv.reader(lines, delimiter=separator, skipinitialspace=separator != "\t", strict=strict)


def _header(rows: Iterable[list[str]], known: Collection[str]) -> tuple[tuple[int, ...], int]:
    """The merit and number of the first row with most of the known names."""
    wanted, merits = set(map(folded, known)), []
    for at, row in enumerate(itertools.islice(rows, _HEAD_LINES)):
        found, filled = len(wanted.intersection(map(folded, row))), len([*filter(str.strip, row)])
        # Below a row that is too full for a title, one known name is a value, like `y`.
        if found == 1 and any(merit[-1] >= max(3, filled) for merit, _ in merits):
            continue
        # A title may be the same word as the label column's name, but it stands alone.
        merits.append(((found, found > 0 and filled > 1, filled > 0, -at, filled), at))
    return max(merits, default=((0,), 0))


def _table(text: str, known: Collection[str], path: Path, separators: str) -> pa.Table:
    head = list(itertools.islice(io.StringIO(text[: 2**22], newline=""), _HEAD_LINES))
    headers = {separator: _header(_reader(head, separator), known) for separator in separators}
    separator = max(headers, key=headers.__getitem__)
    (merit, at), reader = headers[separator], _reader(head, separator)
    names = [name.strip() for name in next(itertools.islice(reader, at, None), [])]
    if not any(names):
        raise TrainingError(f"{path} is empty")
    # pandas calls columns 0, 1, 2 if they have no names, and those do make a header.
    numbers = [name for name in names if NUMBER.fullmatch(name)]
    is_count = len(numbers) > 1 and numbers == [str(at) for at in range(len(numbers))]
    if 2 * len(numbers) > len(names) and not is_count and not merit[0]:
        raise TrainingError(f"{path} has no header with the columns' names: {listed(names, 4)}")
    body = text[sum(map(len, head[: reader.line_num])) :].rstrip("\r\n")
    if not body.strip():
        raise TrainingError(f"{path} has no rows below its header")
    lines = 1 + max(body.count("\n"), body.count("\r"))
    check_size((lines, len(names)), path, BYTES_A_CELL)

    # Arrow is fast, but lets a stray quotation mark swallow rows, and names no line.
    with contextlib.suppress(pa.ArrowInvalid):
        if f'{separator} "' not in body:
            table = _parsed(body, names, separator)
            if len(table) == lines or (len(names) > 1 and '"' not in body):
                return table
    body = _regular(body, len(names), separator, reader.line_num + 1, path)
    return _parsed(body, names, separator)


def _parsed(body: str, names: list[str], separator: str) -> pa.Table:
    return pyarrow.csv.read_csv(
        pa.py_buffer(body.encode()),
        pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=2**24),
        pyarrow.csv.ParseOptions(delimiter=separator, newlines_in_values=True),
        pyarrow.csv.ConvertOptions(
            column_types=dict.fromkeys(names, pa.large_string()),
            null_values=[""],
            strings_can_be_null=True,
        ),
    ).replace_schema_metadata({"separator": separator})


def _regular(body: str, width: int, separator: str, first_line: int, path: Path) -> str:
    """Writes the rows again with `width` cells each, or refuses the line at fault."""
    lines, text, start = list(io.StringIO(body, newline="")), io.StringIO(), 0
    reader, writer = _reader(lines, separator), csv.writer(text, delimiter=separator)
    # For each row of several lines: where it is, and whether each line would pass for a row.
    long_rows: dict[str, bool] = {}
    for row in reader:
        where, own = f"{path}, line {first_line + start}", lines[start : reader.line_num]
        start = reader.line_num
        if len(own) > 1:
            with explained(f"{where}: a quotation mark is never closed properly", csv.Error):
                list(_reader(own, separator, strict=True))
            long_rows[where] = width > 1 and all(x.count(separator) == width - 1 for x in own)
        if any(map(str.strip, row[width:])) or (len(row) < width and any(map(str.strip, row))):
            raise TrainingError(
                f"{where}: expected {width} cells, got {len(row)}: {listed(row, 4)}"
            )
        # A blank line is a row only where an empty cell looks no different.
        if len(row) > 1 or width == 1:
            writer.writerow([*row, *[""] * width][:width])
    if long_rows and all(long_rows.values()):
        raise TrainingError(f"{next(iter(long_rows))}: a quotation mark joins rows into one cell")
    return text.getvalue()
