"""Turns any source of labelled rows into scaled training, validation and test splits."""

import dataclasses
import hashlib
import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np

from optax_adasecant.training.choices import ScalingRule, Task
from optax_adasecant.training.data import columns, labels, sources, splits
from optax_adasecant.training.data.encoding import Encoding, flattened
from optax_adasecant.training.data.raw import RawData, RawSplit, Reading
from optax_adasecant.training.data.scaling import chunks, fit_scaling
from optax_adasecant.training.errors import TrainingError, listed

_logger = logging.getLogger(__name__)


class Split(NamedTuple):
    inputs: Any
    """Float32, `[rows, features]`: an array or, for a table with categories, an `Indexed`."""
    labels: Any
    """Int32 class indices or standardised float32 targets, `[rows]`."""


@dataclasses.dataclass(frozen=True)
class Dataset:
    """Three splits, and what it takes to treat new rows alike."""

    train: Split
    valid: Split
    test: Split
    classes: list[Any]
    """The source's label for each class index. Empty for regression."""
    encoding: Encoding

    @property
    def features(self) -> int:
        return self.encoding.features

    def fingerprint(self) -> str:
        """A digest of every row, which tells whether two runs see the same data."""
        digest = hashlib.sha256()
        for inputs, targets in (self.train, self.valid, self.test):
            for chunk in chunks(inputs):
                digest.update(np.ascontiguousarray(inputs[chunk]).data)
            digest.update(np.ascontiguousarray(targets).data)
        return digest.hexdigest()


def load_dataset(
    name: str | Path | None = None,
    data_dir: str | Path | None = None,
    scaling: ScalingRule = "auto",
    *,
    label_column: str | None = None,
    ignore_columns: Sequence[str] = (),
    column_types: Sequence[str] = (),
    encoding: str | None = None,
    task: Task | Literal["auto"] = "auto",
    labels_are_classes: bool = False,
) -> Dataset:
    """Loads what `--dataset` would name. The other arguments are the command's flags too.

    Raises:
      TrainingError: If the data is missing, damaged or inconsistent.
    """
    reading = Reading(label_column, ignore_columns, literal=labels_are_classes)
    raw = sources.read_labelled(name, data_dir, reading.in_encoding(encoding))
    return prepare(raw, scaling, column_types, task, labels_are_classes=labels_are_classes)


def prepare(
    raw: RawData,
    scaling: ScalingRule = "auto",
    column_types: Sequence[str] = (),
    task: Task | Literal["auto"] = "auto",
    *,
    labels_are_classes: bool = False,
) -> Dataset:
    """Checks raw data, holds out the splits that it lacks, scales inputs and encodes labels."""
    assert raw.train is not None
    literal = labels_are_classes or raw.labels_are_classes
    if task == "auto":
        task = "classification" if literal else labels.infer_task(raw.train)
    given = _labelled(raw, task, literal)
    train, classes = given.pop("train"), []
    if (train.labels == train.labels[0]).all():
        needed = "two classes" if task == "classification" else "different targets"
        raise TrainingError(f"{train.source} needs {needed}, but every label is {train.labels[0]}")
    if not literal:
        labels.check_spelling(train.labels, train.source)
    if isinstance(train.inputs, np.ndarray):
        table, shape = None, list(train.inputs.shape[1:])
        rows = flattened(train.inputs, shape, train.source)
    else:
        table, rows = columns.fit(train.inputs, column_types, train.source)
        shape = [sum(column.width for column in table)]
    train = train._replace(inputs=rows)
    given = {k: s._replace(inputs=flattened(s.inputs, shape, s.source)) for k, s in given.items()}
    for name, split in given.items():
        splits.check_same_scale(train, split)
        if task == "classification":
            widths = labels.one_hot_width(raw.train), labels.one_hot_width(raw.splits()[name])
            splits.check_same_labels(train, split, widths)
    if task == "classification":
        classes = np.unique(np.concatenate([s.labels for s in (train, *given.values())])).tolist()

    train, valid, test = splits.completed(train, **given)
    encoding = Encoding.fit(train.inputs, shape, table, scaling)
    if task == "regression":
        encoding = encoding._replace(target=fit_scaling([train.labels], "standard"))
    for split in given.values():
        if (far := encoding.far_rows(split.inputs).mean()) > 0.1:
            message = "%s: %.0f%% of the rows lie far outside the scale of the training rows"
            _logger.warning(message, split.source, 100 * far)
    _logger.info("The task is %s", f"{task}: {listed(classes, 20)}" if classes else task)
    return _finished((train, valid, test), classes, encoding)


def prepare_as(raw: RawData, classes: list[Any], encoding: Encoding, *, literal: bool) -> Dataset:
    """Treats raw data as an earlier run treated its own. Labels that it never saw become -1."""
    task = "classification" if classes else "regression"
    given = {
        name: split._replace(inputs=encoding.numbers(split.inputs, split.source))
        for name, split in _labelled(raw, task, literal or raw.labels_are_classes).items()
    }
    return _finished(splits.completed(**given), classes, encoding)


def _labelled(raw: RawData, task: Task, literal: bool) -> dict[str, RawSplit]:
    """The splits with one label a row, and without the rows that have none."""
    labelled = {}
    for name, split in raw.splits().items():
        inputs, source = split.inputs, split.source
        is_number = task == "regression"
        found = labels.as_numbers(split) if is_number else labels.as_classes(split, literal=literal)
        kept = np.flatnonzero(~np.ma.getmaskarray(found))
        if len(kept) == 0:
            raise TrainingError(f"{source}: no row has a label")
        if lost := len(found) - len(kept):
            _logger.warning("%s: rows left out for want of a label: %d", source, lost)
            inputs = inputs[kept] if isinstance(inputs, np.ndarray) else inputs.take(kept)
        labelled[name] = RawSplit(inputs, np.ma.getdata(found)[kept], source)
    return labelled


def _finished(three: Sequence[RawSplit], classes: list[Any], encoding: Encoding) -> Dataset:
    def finished(split: RawSplit) -> Split:
        inputs = encoding.scaled(split.inputs, split.source)
        if encoding.target is None:
            return Split(inputs, labels.indices(split.labels, classes))
        return Split(inputs, encoding.target.apply(split.labels[:, None])[:, 0])

    train, valid, test = map(finished, three)
    return Dataset(train, valid, test, classes, encoding)
