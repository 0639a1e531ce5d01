"""Finds the reader for what `--dataset` and `--data-dir` name."""

import logging
import os
from pathlib import Path

import numpy as np

from optax_adasecant.training.data import downloads, folders, idx, npz, tables, tfds
from optax_adasecant.training.data.raw import RawData, RawSplit, Reading
from optax_adasecant.training.errors import TrainingError, listed
from optax_adasecant.training.paths import local_path

_logger = logging.getLogger(__name__)

_ARRAYS = (".npz", ".npy")
_TABLES = "a .csv, .csv.gz, .tsv, .xlsx or .parquet file"


def is_table(name: str | Path | None) -> bool:
    return str(name).lower().endswith(tables.SUFFIXES)


def is_named(name: str | None, data_dir: str | Path | None) -> bool:
    """Whether `name` is a set to look up in a data folder. That comes before a folder so called."""
    if name is None:
        return data_dir is not None
    path = local_path(name)
    if name == "digits" or is_table(name) or name.lower().endswith(_ARRAYS):
        return False
    is_there = path.is_dir() or (path.is_file() and folders.is_picture(name))
    return not is_there or name in downloads.NAMES or tfds.is_prepared(name, _root(data_dir))


def absolute(name: str | None, data_dir: str | None) -> str | None:
    """Spells out a name that is a path, so that it means the same later and elsewhere."""
    if name is None or name == "digits" or is_named(name, data_dir):
        if name and data_dir is None and Path(name).is_dir():
            _logger.warning("%s is a data set's name; for the folder, write ./%s", name, name)
        return name
    # A link's own name says what kind of file it is, where its target's may not.
    path = Path(name).expanduser()
    return os.fspath(local_path(path) if path.is_dir() else local_path(path.parent) / path.name)


def read(name: str | Path | None, data_dir: str | Path | None, reading: Reading) -> RawData:
    """Reads any source, with or without labels."""
    name = None if name is None else os.fspath(name)
    if is_named(name, data_dir):
        return _read_named(name, data_dir)
    if data_dir is not None:
        raise TrainingError(f"--data-dir does not apply to --dataset {name}")
    if name is None or name == "digits":
        return _read_digits()
    path = Path(name).expanduser()
    if is_table(name):
        return RawData(tables.read_table(path, reading))
    if name.lower().endswith(_ARRAYS):
        return npz.read_arrays(path)
    is_idx = any(path.glob("train-images[-.]idx3-ubyte*"))
    return idx.read_idx_folder(path) if is_idx else folders.read_pictures(path, reading)


def read_labelled(
    name: str | Path | None, data_dir: str | Path | None, reading: Reading
) -> RawData:
    """Reads a source to train on. A held-out split with no labels counts as absent."""
    if (reading.label_column or reading.ignore_columns) and not is_table(name):
        raise TrainingError(
            f"{name or 'digits'} is not {_TABLES}; "
            "--label-column and --ignore-columns are for a table"
        )
    raw = read(name, data_dir, reading)
    if raw.train is None:
        raise TrainingError(f"{name} has no training split")
    if raw.train.labels is None:
        raise TrainingError(_no_labels(raw.train, reading.label_column))
    for key, split in raw.splits().items():
        if split.labels is None:
            _logger.warning("%s: not used, for want of labels", split.source)
            raw = raw._replace(**{key: None})
    return raw


def _no_labels(split: RawSplit, label_column: str | None) -> str:
    if split.files is not None:
        return f"{split.source} needs a subfolder of pictures for each class"
    if isinstance(split.inputs, np.ndarray):
        return f"{split.source}: there are no labels, such as y or y_train"
    cause = f"has no column {label_column!r}" if label_column else "needs --label-column"
    return f"{split.source} {cause}; its first row has {listed(split.inputs.column_names, 30)}"


def _read_named(name: str | None, data_dir: str | Path | None) -> RawData:
    root = _root(data_dir)
    if name is not None and tfds.is_prepared(name, root):
        return tfds.read_prepared(name, root)
    if data_dir is not None:
        return idx.read_idx_folder(root)
    if name in downloads.NAMES:
        return idx.read_idx_files(downloads.download(name, root))
    raise TrainingError(
        f"unknown data set {name!r}: it is not digits, mnist, fashion_mnist, a folder, an .npz "
        f"file or {_TABLES}, and TensorFlow Datasets has not prepared it in {root}"
    )


def _root(data_dir: str | Path | None) -> Path:
    return local_path(data_dir or os.environ.get("TFDS_DATA_DIR") or "~/tensorflow_datasets")


def _read_digits() -> RawData:
    from sklearn.datasets import load_digits  # Slow to import, and needed nowhere else.

    inputs, labels = map(np.asarray, load_digits(return_X_y=True))
    # The file has no test split of its own. The legacy generator's stream never changes.
    order = np.random.RandomState(0).permutation(len(labels))
    images = inputs[order].reshape(-1, 8, 8)
    return RawData(RawSplit(images, labels[order], "scikit-learn's digits"))
