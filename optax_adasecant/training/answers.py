"""What `adasecant-predict` does: reads any input, and writes a row of answers for each row."""

import logging
import re
import sys
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv

from optax_adasecant.training.choices import CheckpointName, SplitName
from optax_adasecant.training.data import labels, sources
from optax_adasecant.training.data.raw import RawData, RawSplit
from optax_adasecant.training.errors import TrainingError, explained, listed
from optax_adasecant.training.folder import RunFolder
from optax_adasecant.training.paths import local_path, replace_file
from optax_adasecant.training.predict import load_classifier

_logger = logging.getLogger(__name__)

_OUR_HEADER = re.compile(rb'("file",)?"prediction","probability_|\Z')
_FORMULA = re.compile(r"\s*[=+\-@＝＋－＠]|[\t\r]")


def write_answers(
    run: str,
    source: str,
    out: str | None = None,
    *,
    checkpoint: CheckpointName = "latest",
    confusion_matrix: str | None = None,
    label_column: str | None = None,
    split: SplitName | None = None,
    data_dir: str | None = None,
) -> str:
    """Writes the answers to `out` or standard output, and returns a line that sums them up."""
    answers_file = None if out is None else _replaceable_answers(out)
    picture_file = None if confusion_matrix is None else _picture_file(confusion_matrix, source)
    classifier = load_classifier(run, checkpoint)
    column = label_column or RunFolder(run).read_description().settings.label_column
    rows = _chosen(sources.read(source, data_dir, column, like=classifier.encoding), split, source)
    if rows.labels is None and (label_column or picture_file):
        wanted = f"column {label_column!r}" if label_column else "labels to draw a matrix of"
        raise TrainingError(f"{rows.source} has no {wanted}")

    probabilities = classifier.probabilities_of(rows.inputs, rows.source)
    classes, predicted = classifier.classes.tolist(), probabilities.argmax(axis=1)
    scored, truth = _truth(rows, classes)
    table = _as_csv(rows.files, classes, probabilities)
    if answers_file is None:
        sys.stdout.buffer.write(table)
    else:
        _write(answers_file, table)
    summary = f"Classified {len(predicted):,} rows"
    if len(truth):
        mistakes = np.count_nonzero(predicted[scored] != truth)
        summary += (
            f"; error {mistakes / len(truth):.2%} ({mistakes:,} of {len(truth):,} with labels)"
        )
    if picture_file is not None:
        from optax_adasecant.training.plot import confusion_matrix_png  # Slow to import.

        _write(picture_file, confusion_matrix_png(truth, predicted[scored], classes))
    return summary


def _replaceable_answers(out: str) -> Path:
    """Earlier answers may be written over, but no other file, and least of all the input."""
    path = local_path(out)
    with explained(f"cannot write {out}", OSError):
        if path.is_file():
            with path.open("rb") as file:
                if _OUR_HEADER.match(file.read(64)):
                    return path
        if path.exists():
            raise TrainingError(f"{out} exists, and does not hold answers; choose another --out")
    return path


def _picture_file(name: str, source: str) -> Path:
    path = local_path(name)
    if path.suffix.lower() != ".png":
        raise TrainingError(f"--confusion-matrix must name a .png file, got {name}")
    if path.exists() and path.is_relative_to(local_path(source)):
        raise TrainingError(f"--confusion-matrix would replace {name}, which is among the input")
    return path


def _write(path: Path, content: bytes) -> None:
    with explained(f"cannot write {path}", OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
    replace_file(path, content)


def _chosen(raw: RawData, wanted: SplitName | None, source: str) -> RawSplit:
    present = {name: split for name, split in raw.splits().items() if split is not None}
    name = wanted or list(present)[-1]
    if name not in present:
        raise TrainingError(f"{source} has no {name} split, only {listed(present)}")
    if wanted is None and len(present) > 1:
        _logger.warning("%s: classifying its %s split; --split chooses another", source, name)
    return present[name]


def _truth(rows: RawSplit, classes: list[Any]) -> tuple[np.ndarray, np.ndarray]:
    """The numbers of the rows that can be scored, and their classes; -1 for a new one."""
    nothing = np.zeros(0, int), np.zeros(0, int)
    if rows.labels is None:
        return nothing
    count = len(rows.inputs)
    given = labels.as_vector(np.ma.getdata(rows.labels), count, rows.source)
    scored = np.flatnonzero(~np.ma.getmaskarray(rows.labels).reshape(count, -1)[:, 0])
    truth = labels.indices(given[scored], classes)
    if width := labels.one_hot_width(rows.labels, count):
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


def _as_csv(files: list[str] | None, classes: list[Any], probabilities: np.ndarray) -> bytes:
    """Arrow quotes all text, so that no separator within it starts a cell of its own."""
    columns = {} if files is None else {"file": pa.array(map(_inert, files))}
    columns["prediction"] = pa.array(map(_inert, classes)).take(probabilities.argmax(axis=1))
    columns |= {
        f"probability_{label}": p for label, p in zip(classes, probabilities.T, strict=True)
    }
    sink = pa.BufferOutputStream()
    pyarrow.csv.write_csv(pa.table(columns), sink)
    return sink.getvalue().to_pybytes()


def _inert(value: Any) -> Any:
    """Puts an apostrophe before text that a spreadsheet would run as a formula."""
    if not isinstance(value, str):
        return value
    text = value.encode(errors="replace").decode()
    return f"'{text}" if _FORMULA.match(text) and not labels.NUMBER.fullmatch(text) else text
