"""Reads a column's cells as numbers or dates. A style is settled by cells that fit no other."""

import contextlib
import re
from typing import Any, Literal, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute

from optax_adasecant.training.data import dates

# Its functions are made when it is imported, so a type checker sees none.
pc: Any = pyarrow.compute

NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?")
MISSING = ("", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null")
TOTALS = tuple(
    word + end
    for word in ("total", "totals", "grand total", "subtotal", "sum")
    for end in ("", ":")
)
# Among words these may be answers, but among numbers and dates they can only be gaps.
_GAPS = (
    *("na", "n/a", "n.a.", "nan", "nat", "null", "none", "missing", "unknown"),
    *("?", "-", "--", "–", "—", ".", "\\n", "#div/0!", "#value!", "#ref!", "#num!", "#name?"),
)
_GRAMMARS = {
    mark: rf"^[+-]?(([1-9]\d{{0,2}}(\{group}\d{{2,3}})*\{group}\d{{3}}|\d+)(\{mark}\d*)?"
    rf"|\{mark}\d+)(e[+-]?\d+)?$"
    for mark, group in (".,", ",.")
}
_ORNAMENTS = r"^(usd|eur|gbp|inr|chf|rs\.?|(r|us)\$)|[\p{Sc}%'’\s\x{a0}\x{202f}]"
_WITH_UNIT = r"^(?P<number>[^\pL]*\d[\s\x{a0}]*)(?P<unit>(?:[\pL°℃℉][\pL/²³.]*)?)$"


class Format(NamedTuple):
    """How a column is written. What is None is for its cells to show."""

    kind: Literal["number", "date", "category"] | None = None
    style: str | None = None
    """The decimal mark, or `day-first` or `month-first`. It decides where no cell does."""
    unit: str | None = None
    forced: bool = False
    """Whether the user named the kind, so that cells of another are gaps."""


class Parsed(NamedTuple):
    values: np.ndarray
    """Numbers, or dates as seconds. NaN for a gap or a stray."""
    format: Format
    strays: Any = ()
    """The distinct cells that are neither gaps nor of the column's kind, as an Arrow array."""
    is_mostly_read: bool = True
    doubt: str | None = None
    """A cell that can be read in two ways, if nothing tells which."""


def tidy(column: Any, missing: tuple[str, ...] = MISSING) -> Any:
    """A column as trimmed strings, null where they are `missing`."""
    text = pc.utf8_trim_whitespace(column.cast(pa.large_string()))
    gaps = _is_in(text, missing)
    return pc.if_else(gaps, None, text) if pc.any(gaps).as_py() else text


def with_decimal_mark(table: pa.Table) -> pa.Table:
    """Notes the mark that the first rows prove, for columns whose own cells fit both."""
    texts = [c[:200] for c in table.columns if c.type in ("string", "large_string")]
    chunks = [chunk.cast(pa.large_string()) for text in texts for chunk in text.chunks]
    bare = _bare(pc.unique(pa.chunked_array(chunks, pa.large_string())))
    point, comma = (pc.match_substring_regex(bare, _GRAMMARS[mark]) for mark in ".,")
    shown = {".": pc.and_not(point, comma), ",": pc.and_not(comma, point)}
    marks = [mark for mark, cells in shown.items() if pc.any(cells).as_py()]
    metadata = (table.schema.metadata or {}) | {b"decimal": marks[0] if len(marks) == 1 else ""}
    return table.replace_schema_metadata(metadata)


def parse(table: pa.Table, name: str, known: Format) -> Parsed:
    """Reads a column in whichever way fits most cells, of those that `known` leaves open."""
    column, about = table[name], table.schema.metadata or {}
    shown = about.get(b"decimal", b"").decode() or None
    # Semicolons come from countries of either mark, so there a point is not taken for granted.
    usual = None if about.get(b"separator") == b";" else "."
    style = (known.forced and known.style) or shown or known.style or usual

    def found(kind: Literal["number", "date"], style: str | None, unit: str) -> Format:
        # A point that went without saying tells nothing about the next file.
        return Format(kind, style if style != usual or known.forced else None, unit, known.forced)

    if known.kind != "date" and (plain := _plain_numbers(column, style)) is not None:
        return Parsed(plain, found("number", style, known.unit or ""))

    encoded = tidy(column).combine_chunks().dictionary_encode()
    cells = pc.utf8_lower(encoded.dictionary)
    # Rows of headers and totals are left out of training, but each gets an answer.
    is_gap = _is_in(cells, _GAPS + (() if known.unit is None else (*TOTALS, name.lower())))
    readings, unit, with_units = {}, "", 0
    if known.kind != "date":
        numbers, unit, with_units = _without_unit(pc.if_else(is_gap, None, cells), known.unit)
        readings |= {mark: _numbers(numbers, mark) for mark in ".,"}
    if known.kind != "number":
        readings |= dates.read(cells, compact=known.kind == "date")
        is_gap = pc.or_(is_gap, pc.match_substring_regex(cells, dates.PLACEHOLDER))
    is_gap = is_gap.to_numpy(zero_copy_only=False)
    is_read = {key: ~np.isnan(values) & ~is_gap for key, values in readings.items()}
    most = max(marks.sum() for marks in is_read.values())
    best = [key for key, marks in is_read.items() if marks.sum() == most]
    settled = [key for key in (style, known.style) if key in best] if len(best) > 1 else best
    key = (settled or best)[0]
    differs = np.flatnonzero(is_read[key] & (readings[key] != readings[best[-1]]))
    doubt = None if settled or not len(differs) else encoded.dictionary[differs[0]].as_py()
    strays = encoded.dictionary.filter(~is_read[key] & ~is_gap)
    values = np.append(np.where(is_gap, np.nan, readings[key]), np.nan)
    return Parsed(
        values[encoded.indices.fill_null(-1).to_numpy()],
        found("number" if key in _GRAMMARS else "date", key if settled else None, unit),
        strays,
        most + with_units > max(10, 4 * (len(strays) - with_units)),
        doubt,
    )


def _plain_numbers(column: Any, mark: str | None) -> np.ndarray | None:
    """The usual case, which is many times faster."""
    tests = (pa.types.is_integer, pa.types.is_floating, pa.types.is_boolean)
    if not any(test(column.type) for test in tests):
        column = tidy(column, MISSING + _GAPS)
        if mark != "." and pc.any(pc.match_substring(column, ".")).as_py():
            return None
        column = pc.replace_substring(column, ",", ".") if mark == "," else column
    with contextlib.suppress(pa.ArrowInvalid):
        column[:200].cast(pa.float64(), safe=False)  # A cast is slow to fail.
        return column.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
    return None


def _without_unit(cells: Any, unit: str | None) -> tuple[Any, str, int]:
    """Drops the unit, by default one that all numbers have. Also counts those with another."""
    parts = pc.extract_regex(cells, _WITH_UNIT)
    numbers, units = (pc.struct_field(parts, field) for field in ("number", "unit"))
    units = pc.replace_substring_regex(units, r"(\pL\pL)s$", r"\1")  # 1 year, 2 years
    if unit is None:
        found = pc.unique(units.filter(pc.not_equal(cells, "0")).drop_null()).to_pylist()
        unit = found[0] if len(found) == 1 else ""
    has_unit = pc.not_equal(units, "")
    is_ours = pc.and_(has_unit, pc.equal(units, unit)).fill_null(False)
    # Many endings, as in seats 12A to 12F, are no units.
    others = units.filter(pc.and_not(has_unit, is_ours))
    count = len(others) if len(pc.unique(others)) <= 3 else 0
    return pc.if_else(is_ours, numbers, cells), unit or "", count


def _numbers(cells: Any, mark: str) -> np.ndarray:
    """Reads numbers as spreadsheets show them, such as $1,200, 5% and TRUE; NaN for others."""
    bare = _bare(cells)
    digits = pc.replace_substring(bare, "." if mark == "," else ",", "")
    is_number = pc.match_substring_regex(bare, _GRAMMARS[mark])
    values = pc.if_else(is_number, pc.replace_substring(digits, ",", "."), None).cast(pa.float64())
    values = pc.if_else(pc.ends_with(cells, "%"), pc.divide(values, 100), values)
    truths = pc.index_in(bare, pa.array(["false", "true"], pa.large_string()))
    return pc.coalesce(values, truths.cast(pa.float64())).to_numpy(zero_copy_only=False)


def _bare(cells: Any) -> Any:
    """Without currencies and spaces, and with an accountant's (5) or 5- as -5."""
    plain = pc.replace_substring_regex(pc.utf8_lower(cells), _ORNAMENTS, "")
    return pc.replace_substring_regex(plain, r"^−(.*)$|^\((.*)\)$|^(.*\d)-$", r"-\1\2\3")


def _is_in(text: Any, words: tuple[str, ...]) -> Any:
    return pc.is_in(text, pa.array(words, pa.large_string()))
