"""Reads a table's columns as numbers where they hold numbers, and otherwise as text."""

import contextlib
from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute

from optax_adasecant.training.errors import TrainingError, explained

# Its functions are made when it is imported, so a type checker sees none.
pc: Any = pyarrow.compute

MISSING = ("", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null")
# Among words these may be answers, but among numbers they can only be gaps.
_MISSING_NUMBER = ("na", "n.a.", "nat", "none", "missing", "unknown", "?", "-", "--", "–", ".")
_NUMBER = {
    mark: rf"^[+-]?(([1-9]\d{{0,2}}(\{group}\d{{2,3}})*\{group}\d{{3}}|\d+)(\{mark}\d*)?"
    rf"|\{mark}\d+)(e[+-]?\d+)?$"
    for mark, group in (".,", ",.")
}
_ORNAMENTS = r"[$€£¥%'’\s\x{a0}\x{202f}]"
_VOTERS = 200


def parse(table: pa.Table, source: str, is_text: Mapping[str, bool]) -> dict[str, Any]:
    """Each column as float64 with NaN for a gap, or as Arrow strings with "" for one.

    Columns that `is_text` names must be of that kind. The others are judged by their cells.
    """
    parsed, texts = {}, {}
    for name, column in zip(table.column_names, table.columns, strict=True):
        with explained(f"{source}: cannot read the column {name!r}", pa.ArrowException):
            if _holds_numbers(column.type) and not is_text.get(name):
                parsed[name] = _floats(column)
            else:
                parsed[name] = texts[name] = tidy(column)
    candidates = {name: text for name, text in texts.items() if not is_text.get(name)}
    separator = (table.schema.metadata or {}).get(b"separator")
    for name, mark in _decimal_marks(candidates, is_european=separator == b";").items():
        subject = f"{source}: the column {name!r}"
        numbers = _numbers(texts[name], mark or ".", subject, required=name in is_text)
        if numbers is not None and mark is None:
            _refuse_ambiguous(texts[name], subject)
        parsed[name] = texts[name].fill_null("") if numbers is None else numbers
    return parsed | {name: texts[name].fill_null("") for name in texts if is_text.get(name)}


def tidy(column: Any, missing: tuple[str, ...] = MISSING) -> Any:
    """A column as trimmed strings, null where they are `missing`."""
    text = pc.utf8_trim_whitespace(column.cast(pa.large_string()))
    gaps = pc.is_in(text, pa.array(missing, pa.large_string()))
    return pc.if_else(gaps, None, text) if pc.any(gaps).as_py() else text


def _holds_numbers(kind: pa.DataType) -> bool:
    tests = (pa.types.is_integer, pa.types.is_floating, pa.types.is_boolean)
    return any(test(kind) for test in tests)


def _floats(values: Any) -> np.ndarray:
    return values.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)


def _decimal_marks(texts: dict[str, Any], *, is_european: bool) -> dict[str, str | None]:
    """The mark that each column's numbers show, or else the other columns'; None if none does."""
    if not (is_european or any(_contains(text, ",") for text in texts.values())):
        return dict.fromkeys(texts, ".")

    def commas_less_points(text: Any) -> int:
        marked = text.filter(pc.or_(pc.match_substring(text, ","), pc.match_substring(text, ".")))
        bare = _bare(marked[:_VOTERS])
        commas, points = (_count(pc.match_substring_regex(bare, _NUMBER[m])) for m in ",.")
        return commas - points

    votes = {name: commas_less_points(text) for name, text in texts.items()}
    marks = {1: ",", -1: ".", 0: None}
    overall = marks[np.sign(sum(votes.values()))]
    return {
        name: marks[np.sign(vote)]
        or overall
        or (None if is_european or _contains(texts[name], ",") else ".")
        for name, vote in votes.items()
    }


def _refuse_ambiguous(text: Any, subject: str) -> None:
    doubtful = text.filter(pc.match_substring_regex(text, r"\d[.,]\d"))
    if len(doubtful):
        raise TrainingError(
            f"{subject} holds {doubtful[0].as_py()!r}, which may have decimals or thousands; "
            "save the file with commas between cells, decimal points and no thousands separators"
        )


def _numbers(text: Any, mark: str, subject: str, *, required: bool) -> np.ndarray | None:
    """The column's numbers, its ISO dates as seconds, or None if it is text."""
    # The usual cases are many times faster, if tried on one cell first: a cast is slow to fail.
    filled = tidy(text, _MISSING_NUMBER)
    if filled.null_count < len(filled) and (mark == "." or not _contains(filled, ".")):
        plain = filled if mark == "." else pc.replace_substring(filled, ",", ".")
        with contextlib.suppress(pa.ArrowInvalid):
            _floats(plain[:_VOTERS].drop_null()[:1])
            return _floats(plain)
    for zone in (None, "UTC"):
        with contextlib.suppress(pa.ArrowInvalid):
            _seconds(text.drop_null()[:1], zone)
            return _seconds(text, zone)

    encoded = text.combine_chunks().dictionary_encode()
    distinct = encoded.dictionary
    values = _written_numbers(distinct, mark)
    is_gap = pc.is_in(pc.utf8_lower(distinct), pa.array(_MISSING_NUMBER, pa.large_string()))
    words = distinct.filter(pc.and_not(values.is_null(), is_gap))
    found = len(values) - values.null_count
    if len(words) == 0 and (found or required):
        return _floats(values.take(encoded.indices))
    if required or found > max(10, 4 * len(words)):
        raise TrainingError(
            f"{subject} should hold numbers or dates like 2024-01-31, but has "
            f"{words[0].as_py()!r}; correct or empty such cells"
            + ("" if required else ", or name the column in --ignore-columns")
        )
    return None


def _seconds(dates: Any, zone: str | None) -> np.ndarray:
    times = pc.replace_substring(dates, "/", "-").cast(pa.timestamp("ns", zone))
    return _floats(times.cast(pa.int64())) / 1e9


def _written_numbers(text: Any, mark: str) -> Any:
    """Reads numbers as spreadsheets show them, such as $1,200, 5% and TRUE; null for others."""
    bare = _bare(text)
    digits = pc.replace_substring(bare, "." if mark == "," else ",", "")
    is_number = pc.match_substring_regex(bare, _NUMBER[mark])
    values = pc.if_else(is_number, pc.replace_substring(digits, ",", "."), None).cast(pa.float64())
    values = pc.if_else(pc.ends_with(text, "%"), pc.divide(values, 100), values)
    truths = pc.index_in(bare, pa.array(["false", "true"], pa.large_string()))
    return pc.coalesce(values, truths.cast(pa.float64()))


def _bare(text: Any) -> Any:
    """Without units and spaces, and with an accountant's (5) or 5- as -5."""
    plain = pc.replace_substring_regex(pc.utf8_lower(text), _ORNAMENTS, "")
    return pc.replace_substring_regex(plain, r"^−(.*)$|^\((.*)\)$|^(.*\d)-$", r"-\1\2\3")


def _contains(text: Any, character: str) -> bool:
    return _count(pc.match_substring(text, character)) > 0


def _count(marks: Any) -> int:
    return pc.sum(marks).as_py() or 0
