"""Turns a table's named columns into features."""

import logging
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from optax_adasecant.training.data.cells import parse, pc
from optax_adasecant.training.data.raw import check_size
from optax_adasecant.training.data.spelling import respelt
from optax_adasecant.training.errors import TrainingError, listed

_logger = logging.getLogger(__name__)

MAX_CATEGORIES = 1000
_IDENTIFIER = re.compile(r"(?i:(.*[\W_])?(id|index)|row|unnamed: \d+)|.*[a-z]I[dD]")
_LOCAL_DATE = re.compile(r"\d{1,2}[./-]\d{1,2}[./-]\d{2,4}( .*)?")
_MIN_ROWS_TO_JUDGE = 20


class Column(NamedTuple):
    """A column of numbers is one feature. One of text is a 0/1 feature for each category."""

    name: str
    categories: list[str] | None = None
    filler: float = 0.0
    """What stands in for a missing number: the median."""
    marks_gaps: bool = False
    """Whether a second feature says which numbers were missing."""

    @property
    def width(self) -> int:
        return 1 + self.marks_gaps if self.categories is None else len(self.categories)


def fit_and_encode(table: pa.Table, source: str) -> tuple[list[Column], np.ndarray]:
    """Decides what each column becomes, and reports those that it leaves out."""
    parsed, columns = parse(table, source, {}), []
    for name, values in parsed.items():
        fitted = (_fit_numbers if isinstance(values, np.ndarray) else _fit_text)(name, values)
        if isinstance(fitted, Column):
            columns.append(fitted)
        else:
            _logger.warning("%s: the column %r is left out, as %s", source, name, fitted)
    if not columns:
        raise TrainingError(f"{source} has no column to learn from")
    return columns, _features(parsed, columns, source)


def encode(inputs: Any, columns: Sequence[Column], source: str) -> np.ndarray:
    """Finds the columns in a table by name, or in an array by position."""
    names = [column.name for column in columns]
    if isinstance(inputs, np.ndarray):
        inputs = _named(inputs, names, source)
    if absent := sorted(set(names) - set(inputs.column_names)):
        raise TrainingError(
            f"{source} lacks the columns {listed(absent)}; it has {listed(inputs.column_names)}"
        )
    is_text = {column.name: column.categories is not None for column in columns}
    parsed = parse(inputs.select(names), source, is_text)
    for name, categories, *_ in columns:
        if categories is not None and (unknown := _unknown(parsed[name], categories)):
            _logger.warning(
                "%s: the column %r has new or rare values, which count for nothing: %s",
                source,
                name,
                listed(unknown, 3),
            )
    return _features(parsed, columns, source)


def encode_by_position(table: pa.Table, source: str) -> np.ndarray:
    """For a network that was trained on columns with no names."""
    parsed = parse(table, source, dict.fromkeys(table.column_names, False))
    return np.array(list(parsed.values())).T


def _named(array: np.ndarray, names: list[str], source: str) -> pa.Table:
    if array.ndim == 0 or np.prod(array.shape[1:]) != len(names):
        raise TrainingError(
            f"{source}: expected rows of {len(names)} values, the columns {listed(names)}, "
            f"got rows of shape {array.shape[1:]}"
        )
    columns = array.reshape(len(array), len(names)).T
    return pa.table([pa.array(column, from_pandas=True) for column in columns], names)


def _fit_numbers(name: str, values: np.ndarray) -> Column | str:
    """The column, or the reason to leave it out."""
    known = values[~np.isnan(values)]
    if len(known) == 0:
        return "it is empty"
    # In a file sorted by class these give the class away, and mean nothing in the next file.
    if len(values) >= _MIN_ROWS_TO_JUDGE and _identifies_rows(name, values):
        return "it only numbers the rows"
    return Column(name, filler=float(np.median(known)), marks_gaps=len(known) < len(values))


def _identifies_rows(name: str, values: np.ndarray) -> bool:
    if _IDENTIFIER.fullmatch(name):
        return bool((values == values.round()).all() and len(np.unique(values)) == len(values))
    return values[0] in (0, 1) and bool((np.diff(values) == 1).all())


def _fit_text(name: str, values: Any) -> Column | str:
    """The column, or the reason to leave it out."""
    counts = pc.value_counts(values)
    first = list(filter(None, counts.field("values")[:_MIN_ROWS_TO_JUDGE].to_pylist()))
    if not first:
        return "it is empty"
    if all(map(_LOCAL_DATE.fullmatch, first)):
        return f"{first[0]!r} may start with the day or the month; write it like 2024-01-31"
    counts = counts.filter(pc.greater(counts.field("counts"), 1)).to_pylist()
    commonest = sorted(counts, key=lambda entry: (-entry["counts"], entry["values"]))
    categories = sorted(entry["values"] for entry in commonest[:MAX_CATEGORIES])
    if not any(categories):
        return "no value in it occurs twice"
    return Column(name, categories)


def _unknown(values: Any, categories: list[str]) -> list[str]:
    return sorted(set(respelt(pc.unique(values).to_pylist(), categories)) - {"", *categories})


def _category_indices(values: Any, categories: list[str]) -> np.ndarray:
    """Each cell's place among the categories, or -1."""
    encoded = values.combine_chunks().dictionary_encode()
    places = {category: at for at, category in enumerate(categories)}
    found = [places.get(text, -1) for text in respelt(encoded.dictionary.to_pylist(), categories)]
    return np.array(found, int)[encoded.indices.to_numpy()]


def _features(parsed: dict[str, Any], columns: Sequence[Column], source: str) -> np.ndarray:
    rows, width = len(parsed[columns[0].name]), sum(column.width for column in columns)
    check_size((rows or 1, width), f"{source}, with a feature for each category,", 8)
    features, start = np.zeros((width, rows)), 0
    for column in columns:
        values = parsed[column.name]
        if column.categories is None:
            if np.isinf(values).any():
                raise TrainingError(f"{source}: the column {column.name!r} holds infinity")
            gaps = np.isnan(values)
            features[start] = np.where(gaps, column.filler, values)
            features[start + 1 : start + column.width] = gaps
        else:
            indices = _category_indices(values, column.categories)
            features[start + indices[indices >= 0], np.flatnonzero(indices >= 0)] = 1
        start += column.width
    return features.T
