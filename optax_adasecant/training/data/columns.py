"""Decides what each of a table's columns holds, and turns it into numbers or category indices."""

import collections
import logging
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from optax_adasecant.training.choices import COLUMN_TYPES
from optax_adasecant.training.data import cells
from optax_adasecant.training.data.cells import Format, Parsed
from optax_adasecant.training.data.spelling import folded, respelt
from optax_adasecant.training.errors import TrainingError, explained, listed

_logger = logging.getLogger(__name__)

MAX_CATEGORIES = 1000
_MIN_ROWS_TO_JUDGE = 20
_IDENTIFIER = re.compile(
    r"(?i:(.*[\W_])?(id|index|key|no\.?|nr\.?|number)|.*#|row|unnamed: \d+)|.*[a-z](I[dD]|No)"
)


class Column(NamedTuple):
    """A column of numbers or dates is one feature. Otherwise each category is a 0/1 feature."""

    name: str
    format: Format
    categories: list[str] | None = None
    filler: float = 0.0
    """What stands in for a missing number: the median."""
    marks_gaps: bool = False
    """Whether a second feature says which numbers were missing."""

    @property
    def width(self) -> int:
        return 1 + self.marks_gaps if self.categories is None else len(self.categories)


def fit(table: pa.Table, types: Sequence[str], source: str) -> tuple[list[Column], np.ndarray]:
    """The columns, and what `encode` gives for them. `types` overrule, as `NAME=TYPE`."""
    named = dict(entry.rsplit("=", 1) for entry in types)
    forced = dict(zip(respelt(named, table.column_names), named.values(), strict=True))
    if absent := sorted(set(forced) - set(table.column_names)):
        raise TrainingError(f"{source} has no input column {listed(absent)} for --column-types")
    columns, values, report = [], [], collections.defaultdict(list)
    for name in table.column_names:
        known = Format(*COLUMN_TYPES[forced[name]], forced=True) if name in forced else Format()
        with explained(f"{source}: cannot read the column {name!r}", pa.ArrowException):
            fitted = _fit(table, name, known, source)
        if isinstance(fitted, str):
            _logger.warning("%s: the column %r is left out, as %s", source, name, fitted)
            continue
        columns.append(fitted[0])
        values.append(fitted[1])
        report[_described(fitted[0])].append(name)
    if not columns:
        raise TrainingError(f"{source} has no column to learn from; see --column-types")
    _logger.info("Its columns are read as follows, unless --column-types overrules that:")
    for description, names in report.items():
        _logger.info("  %s: %s", description, listed(names, 100))
    return columns, _rows(columns, values)


def encode(inputs: Any, columns: Sequence[Column], source: str) -> np.ndarray:
    """Finds the columns in a table by name, or in an array by position.

    Each row has the features that are numbers, then each other column's category index, or -1.
    """
    names = [column.name for column in columns]
    table = _named(inputs, names, source) if isinstance(inputs, np.ndarray) else inputs
    if absent := sorted(set(names) - set(table.column_names)):
        raise TrainingError(
            f"{source} lacks the columns {listed(absent)}; it has {listed(table.column_names)}"
        )

    def read(column: Column) -> np.ndarray:
        with explained(f"{source}: cannot read the column {column.name!r}", pa.ArrowException):
            if column.categories is None:
                return checked(cells.parse(table, column.name, column.format), column.name, source)
            texts, rows = cells.distinct(table[column.name])
        places = _places(texts, column.categories)
        if unknown := sorted(texts[at] for at in np.flatnonzero(places < 0) if texts[at]):
            message = "%s: the column %r has new or rare values, which count for nothing: %s"
            _logger.warning(message, source, column.name, listed(unknown, 3))
        return places[rows]

    return _rows(columns, list(map(read, columns)))


def checked(parsed: Parsed, name: str, source: str, other_way: str = "") -> np.ndarray:
    """The values of a column that must hold numbers or dates, with NaN for a gap."""
    subject, kind = f"{source}: the column {name!r}", parsed.format.kind
    if strays := listed(parsed.strays[:3]):
        if not parsed.format.forced:
            raise TrainingError(
                f"{subject} should hold {kind}s, written alike, but has {strays}; "
                f"correct or empty such cells{other_way}"
            )
        _logger.warning("%s has cells that count as gaps, such as %s", subject, strays)
    if parsed.doubt is not None:
        plainly = "1234.5" if kind == "number" else "2024-01-31"
        raise TrainingError(
            f"{subject} holds {parsed.doubt!r}, which can be read in two ways; "
            f"write such cells like {plainly}{other_way}"
        )
    if np.isinf(parsed.values).any():
        raise TrainingError(f"{subject} holds infinity")
    return parsed.values


def _fit(table: pa.Table, name: str, known: Format, source: str) -> tuple[Column, np.ndarray] | str:
    """The column and its values, or the reason to leave it out."""
    if known.kind == "category":
        return _fit_categories(table[name], name, known)
    parsed = cells.parse(table, name, known)
    present = parsed.values[~np.isnan(parsed.values)]
    if not known.forced and (parsed.is_text or not (len(present) or parsed.strays)):
        return _fit_categories(table[name], name, Format("category"))
    if parsed.doubt is not None and parsed.format.kind == "date" and not known.forced:
        return (
            f"{parsed.doubt!r} may start with the day or the month; "
            "--column-types NAME=day-first or NAME=month-first says which"
        )
    values = checked(parsed, name, source, ", or name it in --column-types or --ignore-columns")
    if len(present) == 0:
        raise TrainingError(f"{source}: the column {name!r} holds no {parsed.format.kind}")
    if parsed.format.kind == "number" and not known.forced and _identifies_rows(name, present):
        return "it only numbers the rows"
    gaps = len(present) < len(values)
    return Column(name, parsed.format, None, float(np.median(present)), gaps), values


def _identifies_rows(name: str, values: np.ndarray) -> bool:
    """In a file sorted by class these give the class away, and mean nothing in the next file."""
    if len(values) < _MIN_ROWS_TO_JUDGE or (values != values.round()).any():
        return False
    steps = np.diff(np.sort(values))
    repeats = np.count_nonzero(steps == 0)
    if _IDENTIFIER.fullmatch(name) and 10 * repeats <= len(values):
        return True
    # Measurements coincide about half as often as they are neighbours. Counters hardly ever do.
    neighbours = np.count_nonzero(steps == steps[steps > 0].min(initial=np.inf))
    return bool(neighbours >= _MIN_ROWS_TO_JUDGE - 3 + 5 * repeats)


def _fit_categories(column: Any, name: str, known: Format) -> tuple[Column, np.ndarray] | str:
    texts, rows = cells.distinct(column)
    counts = dict(zip(texts, np.bincount(rows).tolist(), strict=True))
    if not (kinds := len(counts) - ("" in counts)):
        return "it is empty"
    if not known.forced and kinds >= max(_MIN_ROWS_TO_JUDGE, 0.9 * (len(rows) - counts.get("", 0))):
        return "nearly every value in it is unique"
    # Each spelling counts for the commonest of its word. Single letters do differ by case.
    totals, spellings = collections.Counter(), {}
    for text in sorted(counts, key=lambda text: (-counts[text], text)):
        totals[spellings.setdefault(folded(text) if len(text) > 1 else text, text)] += counts[text]
    categories = sorted(text for text, count in totals.most_common(MAX_CATEGORIES) if count > 1)
    if not any(categories):
        return "no value in it occurs twice"
    return Column(name, known, categories), _places(texts, categories)[rows]


def _places(texts: list[str], categories: list[str]) -> np.ndarray:
    """Each text's place among the categories, or -1."""
    return pd.Index(categories).get_indexer(pd.Index(respelt(texts, categories)))


def _described(column: Column) -> str:
    kind, style, unit, _ = column.format
    if column.categories is not None:
        return f"{len(column.categories):,} categories"
    style = {",": "with decimal commas", ".": None}.get(style or ".", style)
    return ", ".join(filter(None, [f"{kind}s", style, unit and f"in {unit}"]))


def _named(array: np.ndarray, names: list[str], source: str) -> pa.Table:
    if array.ndim == 0 or np.prod(array.shape[1:]) != len(names):
        raise TrainingError(
            f"{source}: expected rows of {len(names)} values, the columns {listed(names)}, "
            f"got rows of shape {array.shape[1:]}"
        )
    columns = array.reshape(len(array), len(names)).T
    return pa.table([pa.array(column, from_pandas=True) for column in columns], names)


def _rows(columns: Sequence[Column], values: list[np.ndarray]) -> np.ndarray:
    features, indices = [], []
    for column, read in zip(columns, values, strict=True):
        if column.categories is None:
            gaps = np.isnan(read)
            features += [np.where(gaps, column.filler, read), gaps][: column.width]
        else:
            indices.append(read)
    return np.array(features + indices, np.float64).T
