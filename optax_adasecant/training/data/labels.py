"""Reads labels however they were saved, as classes or as numbers, and tells which they are."""

import re
import unicodedata
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from optax_adasecant.training.choices import Task
from optax_adasecant.training.data import cells, columns
from optax_adasecant.training.data.cells import MISSING, Format
from optax_adasecant.training.data.raw import RawSplit
from optax_adasecant.training.data.spelling import folded, repaired
from optax_adasecant.training.errors import TrainingError

_WHOLE = re.compile(r"(0|-?[1-9]\d{0,17})([.,]0*)?")
_PADDED = re.compile(r"0\d+")
_GAPS = {*MISSING, "?", "Null", "N/a", "\\N"}
# Up to this many distinct whole numbers pass for classes, whatever they look like.
_FEW_CLASSES = 20


def from_text(texts: Sequence[str], *, literal: bool) -> np.ndarray:
    """Whole numbers if all labels are written as such, so not 007; otherwise text.

    Gaps are masked. With `literal`, those among words are words.
    """
    wholes = [_WHOLE.fullmatch(text) for text in texts]
    if all(whole or text in _GAPS for whole, text in zip(wholes, texts, strict=True)):
        numbers = [int(whole[1]) if whole else 0 for whole in wholes]
        return np.ma.array(numbers, np.int64, mask=[not whole for whole in wholes])
    # macOS writes an accent as a character of its own.
    composed = np.array([unicodedata.normalize("NFC", text) for text in texts])
    return np.ma.array(composed, mask=composed == "" if literal else _are_gaps(composed))


def as_classes(split: RawSplit, *, literal: bool) -> np.ndarray:
    """One integer or string a row, masked where there is none."""
    if isinstance(split.labels, pa.Table):
        (column,) = split.labels.columns
        texts, rows = cells.distinct(column, ("nan", "NaN"))
        texts = [text.capitalize() for text in texts] if column.type == "bool" else texts
        return from_text(texts, literal=literal)[rows]
    labels = _vector(split)
    if labels.dtype.kind == "U":
        return labels if literal else np.ma.array(labels, mask=_are_gaps(labels))
    with np.errstate(invalid="ignore"):
        integers = labels.astype(np.int64)
    if (integers != labels).any():
        row = (integers != labels).argmax()
        raise TrainingError(
            f"{split.source}: label {labels[row]} in row {row} is not a class; "
            "for real-valued targets, pass --task regression"
        )
    return integers


def as_numbers(split: RawSplit, *, words_are_gaps: bool = False) -> np.ndarray:
    """One float64 a row, masked where there is none."""
    table = _as_table(split)
    if one_hot_width(split):
        raise TrainingError(f"{split.source}: regression needs one target a row")
    name = table.column_names[0]
    parsed = cells.parse(table, name, Format("number", forced=words_are_gaps))
    other_way = "; for classes, pass --task classification"
    return np.ma.masked_invalid(columns.checked(parsed, name, split.source, other_way))


def one_hot_width(split: RawSplit) -> int:
    """The number of columns if the labels have several, and otherwise 0."""
    size, rows = np.prod(split.labels.shape), len(split.inputs)
    return int(size // rows) if size > rows else 0


def infer_task(split: RawSplit) -> Task:
    """Refuses labels that are not plainly classes, nor plainly measurements."""
    table = _as_table(split)
    parsed = cells.parse(table, table.column_names[0], Format("number"))
    distinct, counts = np.unique(parsed.values[~np.isnan(parsed.values)], return_counts=True)
    texts, rows = cells.distinct(table.column(0))
    if parsed.is_text or any(map(_PADDED.fullmatch, texts)):
        kinds, filled = sum(map(bool, texts)), np.array([*map(bool, texts)])[rows].sum()
        if kinds > max(_FEW_CLASSES, filled / 2):
            raise TrainingError(
                f"{split.source}: the labels look like identifiers: {filled:,} rows have "
                f"{kinds:,} different ones; if each is a class, pass --task classification"
            )
        return "classification"
    if (distinct != distinct.round()).any():
        return "regression" if len(distinct) > 5 else "classification"
    if len(distinct) <= _FEW_CLASSES or one_hot_width(split):
        return "classification"
    if 2 * len(distinct) > counts.sum():
        return "regression"
    span = distinct[-1] - distinct[0] + 1
    # Measurements thin out towards their extremes, where codes for classes need not.
    thins_out = (counts < max(5, counts.mean() / 5)).mean() >= 0.05
    is_numbering = distinct[0] in (0, 1) and span == len(distinct)
    if is_numbering or not (thins_out or span < 2 * len(distinct)):
        return "classification"
    if thins_out and len(distinct) > 100:
        return "regression"
    raise TrainingError(
        f"{split.source}: the {len(distinct):,} labels from {distinct[0]:g} to {distinct[-1]:g} "
        "may be measurements or classes; pass --task regression or --task classification"
    )


def check_spelling(labels: np.ndarray, source: str) -> None:
    """Refuses slips of typing, which would each become a class."""
    spellings: dict[str, str] = {}
    for text in np.unique(labels).tolist() if labels.dtype.kind == "U" else []:
        # Single letters, as in handwriting, do differ by case.
        if len(text) > 1 and (other := spellings.setdefault(folded(text), text)) != text:
            raise TrainingError(
                f"{source}: the labels {other!r} and {text!r} look like one class; spell them "
                "alike or, if each is a class, pass --labels-are-classes"
            )


def indices(labels: np.ndarray, classes: Sequence[Any]) -> np.ndarray:
    """Each label's place among `classes`, or -1. The text "1" matches the number 1."""
    exact = {label: at for at, label in enumerate(classes)}
    loose = {_spelling(label): at for at, label in enumerate(classes)}
    distinct, inverse = np.unique(labels, return_inverse=True)
    found = [exact.get(label, loose.get(_spelling(label), -1)) for label in distinct.tolist()]
    return np.array(found, np.int32)[inverse]


def _are_gaps(texts: np.ndarray) -> np.ndarray:
    # Beside other abbreviations, such as EU, NA is one too.
    words = set(np.unique(texts).tolist()) - _GAPS - {"YES", "NO", "TRUE", "FALSE"}
    is_code = any(len(word) > 1 and word.isalpha() and word.isupper() for word in words)
    return np.isin(texts, list(_GAPS - {"NA"} if is_code else _GAPS))


def _as_table(split: RawSplit) -> pa.Table:
    if isinstance(split.labels, pa.Table):
        return split.labels
    labels = _vector(split)
    return pa.table({"labels": labels if labels.dtype.kind == "U" else labels.astype(np.float64)})


def _vector(split: RawSplit) -> np.ndarray:
    """From a vector, a column or one-hot rows."""
    given, source, rows = split.labels, split.source, len(split.inputs)
    if given.shape == (1, rows):  # MATLAB has no vectors, only rows and columns.
        given = given[0]
    if len(given) != rows:
        raise TrainingError(f"{source} do not match: {rows} rows but {len(given)} labels")
    labels = given.reshape(rows, -1)
    if labels.shape[1] != 1:
        if not (np.isin(labels, (0, 1)).all() and ((labels == 1).sum(axis=1) == 1).all()):
            raise TrainingError(f"{source}: labels of shape {given.shape} are not one-hot")
        return labels.argmax(axis=1)
    if labels.dtype.kind not in "buifSU":
        raise TrainingError(f"{source}: labels must be numbers or text, not {labels.dtype}")
    return (np.char.decode(labels, errors="replace") if labels.dtype.kind == "S" else labels)[:, 0]


def _spelling(label: object) -> str:
    """What a label keeps from one format to another."""
    text = folded(written := repaired(str(label)))
    if whole := _WHOLE.fullmatch(text):
        return whole[1]
    return written if len(text) == 1 else {"false": "0", "true": "1"}.get(text, text)
