"""Turns any source of labelled rows into scaled training, validation and test splits."""

import dataclasses
import hashlib
import logging
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np

from optax_adasecant.training import idx, npz, tfds
from optax_adasecant.training.errors import TrainingError
from optax_adasecant.training.raw import RawData, RawSplit
from optax_adasecant.training.scaling import Scaling, ScalingRule, fit_scaling

_logger = logging.getLogger(__name__)

# One row in six is held out: 10,000 of MNIST's 60,000, as in the paper.
_HOLD_OUT_ONE_IN = 6
# The share of held-out rows that may be of the wrong class for them still to be representative.
_MAX_CLASS_IMBALANCE = 0.05
# Splits whose pixel ranges differ by this factor were not scaled alike (255 and 1, say).
_MAX_RANGE_RATIO = 100


class Split(NamedTuple):
    """Float32 inputs, `[rows, features]`, and int32 class indices, `[rows]`."""

    inputs: np.ndarray | jax.Array
    labels: np.ndarray | jax.Array


@dataclasses.dataclass(frozen=True)
class Dataset:
    """Three splits, and what it takes to treat new rows alike."""

    train: Split
    valid: Split
    test: Split
    classes: list[Any]
    """The source's label for each class index."""
    scaling: Scaling

    @property
    def features(self) -> int:
        return self.train.inputs.shape[1]

    def fingerprint(self) -> str:
        """A digest of every row, which tells whether two runs see the same data."""
        digest = hashlib.sha256()
        for array in (*self.train, *self.valid, *self.test):
            digest.update(np.ascontiguousarray(array).data)
        return digest.hexdigest()


def load_dataset(
    name: str | None = None, data_dir: str | Path | None = None, scaling: ScalingRule = "auto"
) -> Dataset:
    """Loads a data set.

    Args:
      name: `digits` (the default), the path of an `.npz` file, or a TensorFlow Datasets name.
      data_dir: A folder of IDX files, or a TensorFlow Datasets folder in which `name` is prepared.
      scaling: `range` maps the training values onto [0, 1] and `standard` gives each feature zero
        mean and unit variance. `auto` picks the first for pixels and the second otherwise.

    Raises:
      TrainingError: If the data is missing, damaged or inconsistent.
    """
    return prepare(_read(name, None if data_dir is None else Path(data_dir)), scaling)


def prepare(raw: RawData, scaling: ScalingRule = "auto") -> Dataset:
    """Checks raw data, holds out the splits that it lacks, scales inputs and numbers classes."""
    train, valid, test = (None if split is None else _checked(split) for split in raw)
    assert train is not None
    given = [split for split in (valid, test) if split is not None]
    for split in given:
        _check_alike(train, split)
    classes = _classes(train, given)
    if test is None:
        train, test = _hold_out(train)
    if valid is None:
        train, valid = _hold_out(train)

    fitted = fit_scaling(train.inputs, scaling)
    if fitted.rule == "range":
        for split in given:
            _check_same_range(train, split)

    def finish(split: RawSplit) -> Split:
        inputs = fitted.apply(split.inputs)
        if not np.isfinite(inputs).all():
            raise TrainingError(f"{split.source}: some inputs are too large for float32")
        return Split(inputs, np.searchsorted(classes, split.labels).astype(np.int32))

    return Dataset(finish(train), finish(valid), finish(test), classes.tolist(), fitted)


def is_npz(name: str) -> bool:
    """Whether a data set's name is the path of an `.npz` file."""
    return name.lower().endswith(".npz")


def _read(name: str | None, data_dir: Path | None) -> RawData:
    if data_dir is not None:
        if name is not None and (name == "digits" or is_npz(name)):
            raise TrainingError(f"--data-dir does not apply to --dataset {name}")
        if name is not None and tfds.is_prepared(name, data_dir):
            return tfds.read_tfds(name, data_dir)
        return idx.read_idx_folder(data_dir)
    if name is None or name == "digits":
        return _read_digits()
    return npz.read_npz(Path(name)) if is_npz(name) else tfds.read_tfds(name)


def _read_digits() -> RawData:
    from sklearn.datasets import load_digits  # Slow to import, and needed nowhere else.

    inputs, labels = map(np.asarray, load_digits(return_X_y=True))
    # The file has no test split of its own. The legacy generator's stream never changes.
    order = np.random.RandomState(0).permutation(len(labels))
    return RawData(RawSplit(inputs[order], labels[order], "scikit-learn's digits"))


def _checked(split: RawSplit) -> RawSplit:
    """Returns the split with at least one feature axis and with one label a row."""
    inputs, labels, source = split
    if inputs.ndim == 0 or labels.ndim == 0 or inputs.size == 0:
        raise TrainingError(f"{source}: no data, shapes {inputs.shape} and {labels.shape}")
    if labels.shape == (1, len(inputs)):  # MATLAB has no vectors, only rows and columns.
        labels = labels[0]
    if len(inputs) != len(labels):
        raise TrainingError(f"{source} do not match: {len(inputs)} rows but {len(labels)} labels")
    if inputs.dtype.kind not in "buif":
        raise TrainingError(f"{source}: inputs must be real numbers, not {inputs.dtype}")
    finite = np.isfinite(inputs).reshape(len(inputs), -1).all(axis=1)
    if not finite.all():
        raise TrainingError(f"{source}: input row {finite.argmin()} holds NaN or infinity")
    return RawSplit(
        inputs[:, None] if inputs.ndim == 1 else inputs, _labels(labels, source), source
    )


def _labels(given: np.ndarray, source: str) -> np.ndarray:
    """One integer or string a row, from a vector, a column or one-hot rows."""
    labels = given.reshape(len(given), -1)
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
        raise TrainingError(f"{source}: label {labels[row]} in row {row} is not a class")
    return integers


def _check_alike(train: RawSplit, other: RawSplit) -> None:
    ours, theirs = ([n for n in split.inputs.shape[1:] if n != 1] for split in (train, other))
    one_is_flat = min(len(ours), len(theirs)) == 1 and np.prod(ours) == np.prod(theirs)
    if ours != theirs and not one_is_flat:
        raise TrainingError(
            f"{other.source}: rows have shape {other.inputs.shape[1:]}, "
            f"but training rows have {train.inputs.shape[1:]}"
        )
    if train.labels.dtype.kind != other.labels.dtype.kind:
        raise TrainingError(f"{other.source}: labels are text in one split and numbers in another")


def _check_same_range(train: RawSplit, other: RawSplit) -> None:
    ours, theirs = ((float(s.inputs.min()), float(s.inputs.max())) for s in (train, other))
    narrow, wide = sorted(high - low for low, high in (ours, theirs))
    if 0 < narrow * _MAX_RANGE_RATIO < wide:
        raise TrainingError(
            f"{other.source}: inputs range over {theirs}, but training inputs over {ours}; "
            "scale the splits alike"
        )


def _classes(train: RawSplit, others: list[RawSplit]) -> np.ndarray:
    known = np.unique(train.labels)
    if len(known) < 2:
        raise TrainingError(f"{train.source}: every label is {known[0]}; two classes are needed")
    for split in others:
        if len(unseen := np.setdiff1d(split.labels, known)):
            _logger.warning("%s: no training row has label %s", split.source, unseen[:5].tolist())
    return np.unique(np.concatenate([known, *(split.labels for split in others)]))


def _hold_out(split: RawSplit) -> tuple[RawSplit, RawSplit]:
    """Splits off the last sixth or, if that is unlike the rest, a sixth of each class."""
    _, labels = np.unique(split.labels, return_inverse=True)
    rows = len(labels)
    held = np.arange(rows) >= rows - max(1, rows // _HOLD_OUT_ONE_IN)
    if not _is_representative(labels, held):
        held = _stratified_sample(labels)
    if not held.any():
        raise TrainingError(f"{split.source}: too few rows to hold any out; no class has two")
    inputs, labels, source = split
    return (
        RawSplit(inputs[~held], labels[~held], source),
        RawSplit(inputs[held], labels[held], source),
    )


def _is_representative(labels: np.ndarray, held: np.ndarray) -> bool:
    counts = np.bincount(labels)
    held_counts = np.bincount(labels[held], minlength=len(counts))
    imbalance = np.abs(held_counts / held.sum() - counts / len(labels)).sum() / 2
    # A rare class, all at one end of a sorted file, hardly moves the overall imbalance.
    each_class_is_split = (2 * held_counts <= counts) & ((held_counts > 0) | (counts == 1))
    return bool(imbalance <= _MAX_CLASS_IMBALANCE and each_class_is_split.all())


def _stratified_sample(labels: np.ndarray) -> np.ndarray:
    """Marks evenly spaced rows of each class, but never a class's only row."""
    held = np.zeros(len(labels), bool)
    for rows in np.split(np.argsort(labels, kind="stable"), np.cumsum(np.bincount(labels))[:-1]):
        if len(rows) > 1:
            held[rows[::-_HOLD_OUT_ONE_IN]] = True
    return held
