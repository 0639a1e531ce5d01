"""Reads labels however they were saved, and refuses those that are not classes."""

import re
import unicodedata
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from optax_adasecant.training.data.spelling import folded
from optax_adasecant.training.errors import TrainingError

NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?")
_WHOLE = re.compile(r"(0|-?[1-9]\d{0,17})([.,]0*)?")
# Up to this many distinct labels pass for classes, whatever they look like.
_FEW_CLASSES = 20


def from_text(texts: Sequence[str], missing: Collection[str] = ()) -> np.ndarray:
    """Whole numbers if all labels are written as such, so not 007; otherwise text.

    Empty labels are masked. So are the `missing` ones among numbers: among words, NA is a word.
    """
    wholes = [_WHOLE.fullmatch(text) for text in texts]
    gaps = {"", "?", *missing}
    if all(whole or text in gaps for whole, text in zip(wholes, texts, strict=True)):
        numbers = [int(whole[1]) if whole else 0 for whole in wholes]
        return np.ma.array(numbers, np.int64, mask=[not whole for whole in wholes])
    # macOS writes an accent as a character of its own.
    composed = [unicodedata.normalize("NFC", text) for text in texts]
    return np.ma.array(composed, mask=[not text for text in texts])


def as_vector(given: np.ndarray, rows: int, source: str) -> np.ndarray:
    """One integer or string a row, from a vector, a column or one-hot rows."""
    if given.ndim == 0:
        raise TrainingError(f"{source}: there is one label for {rows} rows")
    if given.shape == (1, rows):  # MATLAB has no vectors, only rows and columns.
        given = given[0]
    if len(given) != rows:
        raise TrainingError(f"{source} do not match: {rows} rows but {len(given)} labels")
    labels = given.reshape(rows, -1)
    if labels.shape[1] != 1:
        is_one_hot = np.isin(labels, (0, 1)).all() and ((labels == 1).sum(axis=1) == 1).all()
        if not is_one_hot:
            raise TrainingError(f"{source}: labels of shape {given.shape} are not one-hot")
        return labels.argmax(axis=1)
    labels = labels[:, 0]
    if labels.dtype.kind in "SU":
        return np.char.decode(labels, errors="replace") if labels.dtype.kind == "S" else labels
    if labels.dtype.kind not in "buif":
        raise TrainingError(f"{source}: labels must be integers or text, not {labels.dtype}")
    with np.errstate(invalid="ignore"):
        integers = labels.astype(np.int64)
    if (integers != labels).any():
        row = (integers != labels).argmax()
        raise TrainingError(
            f"{source}: label {labels[row]} in row {row} is not a class; "
            "the network learns classes, not real-valued targets"
        )
    return integers


def one_hot_width(given: np.ndarray, rows: int) -> int | None:
    """The number of columns, if the labels that `as_vector` took were one-hot."""
    return given.size // rows if given.size > rows else None


def check_are_classes(labels: np.ndarray, source: str) -> None:
    """Refuses prices, identifiers and slips of typing, which would each become a class."""
    distinct, counts = np.unique(labels, return_counts=True)
    spellings: dict[str, str] = {}
    for text in distinct.tolist() if distinct.dtype.kind == "U" else []:
        # Single letters, as in handwriting, do differ by case.
        if len(text) > 1 and (other := spellings.setdefault(folded(text), text)) != text:
            raise TrainingError(
                f"{source}: the labels {other!r} and {text!r} look like one class; spell them "
                "alike or, if each is a class, pass --labels-are-classes"
            )
    if len(distinct) <= _FEW_CLASSES:
        return
    if 2 * len(distinct) > len(labels) or _are_measurements(distinct, counts):
        raise TrainingError(
            f"{source}: the labels look like real-valued targets or identifiers, not classes: "
            f"{len(labels):,} rows have {len(distinct):,} different ones, from "
            f"{distinct[0].item()!r} to {distinct[-1].item()!r}; if each is a class, pass "
            "--labels-are-classes"
        )


def indices(labels: np.ndarray, classes: Sequence[Any]) -> np.ndarray:
    """Each label's place among `classes`, or -1. The text "1" matches the number 1."""
    exact = {label: at for at, label in enumerate(classes)}
    loose = {_spelling(label): at for at, label in enumerate(classes)}
    distinct, inverse = np.unique(labels, return_inverse=True)
    found = [exact.get(label, loose.get(_spelling(label), -1)) for label in distinct.tolist()]
    return np.array(found, np.int32)[inverse]


def _are_measurements(distinct: np.ndarray, counts: np.ndarray) -> bool:
    if distinct.dtype.kind == "U":
        numbers = [text for text in distinct.tolist() if NUMBER.fullmatch(text)]
        if len(numbers) < 0.9 * len(distinct):
            return False
        values = np.unique([float(text.replace(",", ".")) for text in numbers])
        if (values != values.round()).any():
            return True
        distinct = values
    is_numbering = distinct[0] in (0, 1) and distinct[-1] - distinct[0] == len(distinct) - 1
    # Measurements thin out towards their extremes, where codes for classes need not.
    rare = counts < max(5, counts.mean() / 5)
    return not is_numbering and bool(rare.mean() >= 0.05)


def _spelling(label: object) -> str:
    """What a label keeps from one format to another."""
    text = folded(str(label))
    if whole := _WHOLE.fullmatch(text):
        return whole[1]
    if len(text) == 1:
        return str(label)
    return {"false": "0", "true": "1"}.get(text, text)
