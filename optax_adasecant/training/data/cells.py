"""Reads a column's cells as numbers or dates. A style is settled by cells that fit no other."""

import contextlib
import re
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute

from optax_adasecant.training.data import dates

# Its functions are made when it is imported, so a type checker sees none.
pc: Any = pyarrow.compute

_TEXT = ("string", "large_string")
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
# Such as V285 and 85123A, but not 950K or 120M. Numbers among these are codes too.
_CODE = re.compile(r"[A-Z][^a-z]*\d[^a-z]*|\d{3,}[A-JLN-Z][A-Z]*")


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
    strays: Sequence[str] = ()
    """The distinct cells that are neither gaps nor of the column's kind."""
    is_text: bool = False
    """Whether the strays are too many for slips, or are codes."""
    doubt: str | None = None
    """A cell that can be read in two ways, if nothing tells which."""


def distinct(column: Any, missing: Sequence[str] = MISSING) -> tuple[list[str], np.ndarray]:
    """A column's different cells, trimmed and empty if `missing`; and each row's among them."""
    encoded = _tidy(column, missing).fill_null("").combine_chunks().dictionary_encode()
    return encoded.dictionary.to_pylist(), encoded.indices.to_numpy()


def are_in(column: Any, words: Sequence[str]) -> np.ndarray:
    """Marks the cells of text that are one of these lower-case words."""
    if column.type not in _TEXT:
        return np.zeros(len(column), bool)
    return np.asarray(_is_in(pc.utf8_lower(_tidy(column, ()).fill_null("")), words), bool)


def with_decimal_mark(table: pa.Table) -> pa.Table:
    """Notes the mark that the first rows prove, for columns whose own cells fit both."""
    texts = {t for c in table[:200].columns if c.type in _TEXT for t in distinct(c)[0]}
    bare = _bare(pa.array(texts, pa.large_string()))
    point, comma = (np.asarray(pc.match_substring_regex(bare, _GRAMMARS[m]), bool) for m in ".,")
    shows_point, shows_comma = (point & ~comma).any(), (comma & ~point).any()
    mark = "" if shows_point == shows_comma else "." if shows_point else ","
    return table.replace_schema_metadata((table.schema.metadata or {}) | {b"decimal": mark})


def parse(table: pa.Table, name: str, known: Format) -> Parsed:
    """Reads a column in the style that leaves fewest strays, of those that `known` allows."""
    about = table.schema.metadata or {}
    # Semicolons come from countries of either mark, so there a point is not taken for granted.
    usual = None if about.get(b"separator") == b";" else "."
    shown = about.get(b"decimal", b"").decode()
    likely = (known.forced and known.style) or shown or known.style or usual

    def found(kind: Literal["number", "date"], style: str | None, unit: str) -> Format:
        # A point that went without saying tells nothing about the next file.
        return Format(kind, style if style != usual or known.forced else None, unit, known.forced)

    if known.kind != "date" and (plain := _plain_numbers(table[name], likely)) is not None:
        return Parsed(plain, found("number", likely, known.unit or ""))

    texts, rows = distinct(table[name])
    cells = pc.utf8_lower(pa.array(texts, pa.large_string()))
    # Rows of headers and totals are left out of training, but each gets an answer.
    gaps = ("", *_GAPS, *(() if known.unit is None else (*TOTALS, name.lower())))
    is_gap = pc.or_(_is_in(cells, gaps), pc.match_substring_regex(cells, dates.PLACEHOLDER))
    cells = pc.if_else(is_gap, "", cells)
    readings, unit, in_other_units = {}, "", 0
    if known.kind != "date":
        numbers, unit, in_other_units = _without_unit(cells, known.unit)
        readings |= {mark: _numbers(numbers, mark) for mark in ".,"}
    if known.kind != "number":
        readings |= dates.read(cells, compact=known.kind == "date")

    counts = {style: np.count_nonzero(~np.isnan(values)) for style, values in readings.items()}
    best = [style for style, count in counts.items() if count == max(counts.values())]
    settled = [style for style in (likely, known.style) if style in best] if len(best) > 1 else best
    style = (settled or best)[0]
    values, is_unread = readings[style], np.isnan(readings[style])
    doubts = [] if settled else np.flatnonzero(~is_unread & (values != readings[best[-1]]))
    strays = [texts[at] for at in np.flatnonzero(is_unread & ~np.asarray(is_gap))]
    is_mostly_read = counts[style] + in_other_units > max(10, 4 * (len(strays) - in_other_units))
    return Parsed(
        values[rows],
        found("number" if style in _GRAMMARS else "date", style if settled else None, unit),
        strays,
        bool(strays) and (not is_mostly_read or any(map(_CODE.fullmatch, strays))),
        texts[doubts[0]] if len(doubts) else None,
    )


def _plain_numbers(column: Any, mark: str | None) -> np.ndarray | None:
    """The usual case, which is many times faster."""
    tests = (pa.types.is_integer, pa.types.is_floating, pa.types.is_boolean)
    if not any(test(column.type) for test in tests):
        column = _tidy(column, MISSING + _GAPS)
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


def _tidy(column: Any, missing: Sequence[str]) -> Any:
    text = pc.utf8_trim_whitespace(column.cast(pa.large_string()))
    gaps = _is_in(text, missing)
    return pc.if_else(gaps, None, text) if pc.any(gaps).as_py() else text


def _is_in(text: Any, words: Sequence[str]) -> Any:
    return pc.is_in(text, pa.array(words, pa.large_string()))
