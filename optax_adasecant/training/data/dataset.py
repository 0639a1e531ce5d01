"""Turns any source of labelled rows into scaled training, validation and test splits."""

import dataclasses
import hashlib
import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np

from optax_adasecant.training.choices import ScalingRule
from optax_adasecant.training.data import columns, labels, sources, splits
from optax_adasecant.training.data.encoding import Encoding, flattened
from optax_adasecant.training.data.extent import Extent
from optax_adasecant.training.data.raw import RawData, RawSplit
from optax_adasecant.training.data.scaling import fit_scaling
from optax_adasecant.training.errors import TrainingError

_logger = logging.getLogger(__name__)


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
    encoding: Encoding

    @property
    def features(self) -> int:
        return self.encoding.features

    def fingerprint(self) -> str:
        """A digest of every row, which tells whether two runs see the same data."""
        digest = hashlib.sha256()
        for array in (*self.train, *self.valid, *self.test):
            digest.update(np.ascontiguousarray(array).data)
        return digest.hexdigest()


def load_dataset(
    name: str | Path | None = None,
    data_dir: str | Path | None = None,
    scaling: ScalingRule = "auto",
    *,
    label_column: str | None = None,
    ignore_columns: Sequence[str] = (),
    labels_are_classes: bool = False,
) -> Dataset:
    """Loads a data set.

    Args:
      name: `digits` (the default); the path of a table, an `.npz` file or a folder of pictures; or
        a TensorFlow Datasets name.
      data_dir: A folder of IDX files, or a TensorFlow Datasets folder in which `name` is prepared.
      scaling: `range` maps the training values onto [0, 1], and `standard` gives each feature zero
        mean and unit variance, as does `robust` but for wild values. `auto` picks `range` for
        pixels and `robust` otherwise.
      label_column: The column of a table that holds the labels.
      ignore_columns: Columns of a table to leave out.
      labels_are_classes: Whether to accept labels that look like measurements.

    Raises:
      TrainingError: If the data is missing, damaged or inconsistent.
    """
    raw = sources.read_labelled(name, data_dir, label_column, ignore_columns)
    return prepare(raw, scaling, labels_are_classes=labels_are_classes)


def prepare(
    raw: RawData, scaling: ScalingRule = "auto", *, labels_are_classes: bool = False
) -> Dataset:
    """Checks raw data, holds out the splits that it lacks, scales inputs and numbers classes."""
    train, *others = _labelled_splits(raw)
    assert train is not None and raw.train is not None
    width = labels.one_hot_width(raw.train.labels, len(raw.train.inputs))
    if not (labels_are_classes or raw.labels_are_classes or width):
        labels.check_are_classes(train.labels, train.source)
    if (train.labels == train.labels[0]).all():
        raise TrainingError(
            f"{train.source}: every label is {train.labels[0]}; two classes are needed"
        )
    fitted, inputs = None, train.inputs
    if not isinstance(inputs, np.ndarray):
        fitted, inputs = columns.fit_and_encode(inputs, train.source)
    shape = list(inputs.shape[1:])
    train, valid, test = (
        split and split._replace(inputs=flattened(split.inputs, shape, split.source))
        for split in (train._replace(inputs=inputs), *others)
    )
    assert train is not None
    given = [split for split in (valid, test) if split is not None]
    for split in given:
        splits.check_same_scale(train, split)
        splits.check_same_labels(train, split)
    _check_same_width(raw)
    classes = np.unique(np.concatenate([split.labels for split in (train, *given)])).tolist()

    train, valid, test = _completed(train, valid, test)
    scaled = fit_scaling(train.inputs.reshape(len(train.inputs), *shape), scaling)
    extent = Extent.of(train.inputs, shared=scaled.rule == "range")
    for split in given:
        if (far := extent.far_rows(split.inputs).mean()) > 0.1:
            message = "%s: %.0f%% of the rows lie far outside the scale of the training rows"
            _logger.warning(message, split.source, 100 * far)
    return _finished((train, valid, test), classes, Encoding(shape, fitted, scaled, extent))


def prepare_as(raw: RawData, classes: list[Any], encoding: Encoding) -> Dataset:
    """Treats raw data as an earlier run treated its own. Labels that it never saw become -1."""
    train, valid, test = (
        split and split._replace(inputs=encoding.numbers(split.inputs, split.source))
        for split in _labelled_splits(raw)
    )
    assert train is not None
    return _finished(_completed(train, valid, test), classes, encoding)


def _labelled_splits(raw: RawData) -> list[RawSplit | None]:
    """The three splits, with one label a row and without the rows that have none."""

    def labelled(split: RawSplit) -> RawSplit:
        inputs, source = split.inputs, split.source
        if len(inputs.shape) == 0:
            raise TrainingError(f"{source}: the inputs are one value, not rows")
        found = labels.as_vector(np.ma.getdata(split.labels), len(inputs), source)
        if np.ma.is_masked(split.labels):
            kept = np.flatnonzero(~split.labels.mask)
            if len(kept) == 0:
                raise TrainingError(f"{source}: no row has a label")
            _logger.warning(
                "%s: rows left out for want of a label: %d", source, len(found) - len(kept)
            )
            inputs = inputs[kept] if isinstance(inputs, np.ndarray) else inputs.take(kept)
            found = found[kept]
        return RawSplit(inputs, found, source)

    return [split and labelled(split) for split in raw.splits().values()]


def _check_same_width(raw: RawData) -> None:
    """One-hot columns have no names, so only their number shows that a class is missing."""
    train, *others = (split for split in raw.splits().values() if split is not None)
    for other in others:
        ours, theirs = (labels.one_hot_width(s.labels, len(s.inputs)) for s in (train, other))
        if ours and theirs and ours != theirs:
            raise splits.labelled_differently(train, other, f"{ours} one-hot columns and {theirs}")


def _completed(
    train: RawSplit, valid: RawSplit | None, test: RawSplit | None
) -> tuple[RawSplit, RawSplit, RawSplit]:
    if test is None:
        train, test = splits.hold_out(train)
    if valid is None:
        train, valid = splits.hold_out(train)
    return train, valid, test


def _finished(three: Sequence[RawSplit], classes: list[Any], encoding: Encoding) -> Dataset:
    train, valid, test = (
        Split(encoding.scaled(split.inputs, split.source), labels.indices(split.labels, classes))
        for split in three
    )
    return Dataset(train, valid, test, classes, encoding)
