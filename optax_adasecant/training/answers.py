"""What `adasecant-predict` does: reads any input, and writes a row of answers for each row."""

import logging
import sys
from typing import Any

import numpy as np

from optax_adasecant.training import metrics, outputs
from optax_adasecant.training.choices import CheckpointName, SplitName
from optax_adasecant.training.data import labels, sources
from optax_adasecant.training.data.raw import RawData, RawSplit
from optax_adasecant.training.errors import TrainingError, listed
from optax_adasecant.training.folder import RunFolder
from optax_adasecant.training.predict import load_predictor

_logger = logging.getLogger(__name__)


def write_answers(
    run: str,
    source: str,
    out: str | None = None,
    *,
    checkpoint: CheckpointName = "best",
    confusion_matrix: str | None = None,
    label_column: str | None = None,
    split: SplitName | None = None,
    data_dir: str | None = None,
    encoding: str | None = None,
) -> str:
    """Writes the answers to `out` or standard output, and returns a line that sums them up."""
    folder = RunFolder(run)
    answers_file = None if out is None else outputs.answers_file(out, folder.answers_log)
    picture_file = None if confusion_matrix is None else outputs.picture_file(confusion_matrix)
    predictor = load_predictor(run, checkpoint)
    classes, reading = predictor.classes.tolist(), folder.read_description().reading()
    if picture_file and not classes:
        raise TrainingError("--confusion-matrix is for classes, but this network predicts numbers")
    reading = reading._replace(label_column=label_column or reading.label_column)
    raw = sources.read(source, data_dir, reading.in_encoding(encoding))
    rows = _chosen(raw, split, source)
    if rows.labels is None and (label_column or picture_file):
        wanted = f"column {label_column!r}" if label_column else "labels to draw a matrix of"
        raise TrainingError(f"{rows.source} has no {wanted}")

    values = predictor.outputs_of(rows.inputs, rows.source)
    if classes:
        scored, truth = _truth(rows, classes, reading.literal or raw.labels_are_classes)
        predicted = values.argmax(axis=1)[scored]
        summary = f"Classified {len(values):,} rows{_mistakes(truth, predicted)}"
        if picture_file is not None:
            from optax_adasecant.training.plot import confusion_matrix_png  # Slow to import.

            outputs.write_picture(picture_file, confusion_matrix_png(truth, predicted, classes))
    else:
        summary = f"Predicted {len(values):,} rows{_misses(rows, values[:, 0])}"
    table = outputs.as_csv(rows.files, classes, values)
    if answers_file is None:
        sys.stdout.buffer.write(table)
    else:
        outputs.write_answers(answers_file, table, None if classes else folder.answers_log)
    return summary


def _mistakes(truth: np.ndarray, predicted: np.ndarray) -> str:
    wrong, count = np.count_nonzero(predicted != truth), len(truth)
    return f"; error {wrong / count:.2%} ({wrong:,} of {count:,} with labels)" if count else ""


def _misses(rows: RawSplit, predicted: np.ndarray) -> str:
    truth: Any = None if rows.labels is None else labels.as_numbers(rows, words_are_gaps=True)
    if truth is None or not truth.count():
        return ""
    squared = float(np.square(truth - predicted).mean())
    fit = metrics.r2(squared, truth.compressed())
    return f"; RMSE {squared**0.5:.4g}, R² {fit:.4f} ({truth.count():,} with targets)"


def _chosen(raw: RawData, wanted: SplitName | None, source: str) -> RawSplit:
    present = raw.splits()
    name = wanted or list(present)[-1]
    if name not in present:
        raise TrainingError(f"{source} has no {name} split, only {listed(present)}")
    if wanted is None and len(present) > 1:
        _logger.warning("%s: classifying its %s split; --split chooses another", source, name)
    return present[name]


def _truth(rows: RawSplit, classes: list[Any], literal: bool) -> tuple[np.ndarray, np.ndarray]:
    """The numbers of the rows that can be scored, and their classes; -1 for a new one."""
    nothing = np.zeros(0, int), np.zeros(0, int)
    if rows.labels is None:
        return nothing
    # A word that is one of the classes is no gap, whatever else this file has.
    found = labels.as_classes(rows, literal=literal)
    given = np.ma.getdata(found)
    is_class = np.isin(given, classes) if given.dtype.kind == "U" else False
    scored = np.flatnonzero(~np.ma.getmaskarray(found) | is_class)
    truth = labels.indices(given[scored], classes)
    if width := labels.one_hot_width(rows):
        if width != len(classes):
            raise TrainingError(
                f"{rows.source}: {width} one-hot columns for {len(classes)} classes"
            )
        return scored, given
    if unknown := np.unique(given[scored][truth < 0]).tolist():
        is_scored = (truth >= 0).any()
        outcome = "their rows count as mistakes" if is_scored else "so nothing is scored"
        message = "%s: the network knows no class %s; %s"
        _logger.warning(message, rows.source, listed(unknown), outcome)
        return (scored, truth) if is_scored else nothing
    return scored, truth
