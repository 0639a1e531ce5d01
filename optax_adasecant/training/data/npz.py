"""Reads a user's own arrays from an `.npz` file, or inputs alone from an `.npy` file."""

import logging
import math
import re
import zipfile
from pathlib import Path
from typing import IO

import numpy as np
from numpy.lib import format as npy

from optax_adasecant.training.data.raw import (
    MAX_VALUES,
    SPLIT_SPELLINGS,
    RawData,
    RawSplit,
    check_size,
)
from optax_adasecant.training.errors import TrainingError, explained, listed

_logger = logging.getLogger(__name__)

_INPUTS = ("x", "inputs", "images", "features", "data")
_LABELS = ("y", "labels", "label", "targets", "target")


def read_arrays(path: Path) -> RawData:
    """Reads `x_train` and `y_train` and their like, however spelt, and reports other arrays."""
    # NumPy and zipfile raise many kinds of exception for a damaged file.
    with explained(f"cannot read {path} as an {path.suffix} file", Exception):
        if path.suffix.lower() == ".npy":
            with path.open("rb") as file:
                _check_header(file, path.stat().st_size, str(path), 0)
            return RawData(RawSplit(np.load(path), None, str(path)))
        with zipfile.ZipFile(path) as archive, np.load(path) as arrays:
            pairs, splits = _pairs(arrays.files, path), {}
            _check_archive(archive, {name for pair in pairs.values() for name in pair}, path)
            for split, (x, y) in pairs.items():
                source = f"{x} and {y} in {path}" if y else f"{x} in {path}"
                splits[split] = RawSplit(arrays[x], y and arrays[y], source)
    return RawData(**splits)


def _pairs(names: list[str], path: Path) -> dict[str, tuple[str, str | None]]:
    """The names of each split's inputs and labels."""
    by_letters = {re.sub(r"[\W_]", "", name.lower()): name for name in names}

    def find(roles: tuple[str, ...], splits: tuple[str, ...]) -> str | None:
        keys = (k for split in splits for role in roles for k in (role + split, split + role))
        return next((by_letters[key] for key in keys if key in by_letters), None)

    pairs = {}
    for split, spellings in SPLIT_SPELLINGS.items():
        inputs, labels = find(_INPUTS, spellings), find(_LABELS, spellings)
        if split == "train" and not (inputs or labels):
            inputs, labels = find(_INPUTS, ("",)), find(_LABELS, ("",))
        if inputs:
            pairs[split] = inputs, labels
        elif labels:
            raise TrainingError(f"{path} has {labels} but no inputs for it, such as x_{split}")
    if not pairs and len(names) != 1:
        raise TrainingError(
            f"{path} lacks x and y, or x_train and y_train; it holds {listed(names) or 'nothing'}"
        )
    return pairs or {"train": (names[0], None)}


def _check_archive(archive: zipfile.ZipFile, used: set[str | None], path: Path) -> None:
    held, unused = 0, []
    for member in archive.infolist():
        # NumPy writes no comments, and one with a damaged length swallows the arrays after it.
        if b"PK\1\2" in member.comment:
            raise zipfile.BadZipFile("its list of arrays is damaged")
        # Opening a member also checks its name, a damaged one of which would hide a split.
        with archive.open(member) as file:
            if (name := member.filename.removesuffix(".npy")) in used:
                held = _check_header(file, member.file_size, f"{name} in {path}", held)
            else:
                unused.append(name)
    if unused:
        _logger.warning("%s: arrays that are not used: %s", path, listed(unused))


def _check_header(file: IO[bytes], size: int, source: str, held: int) -> int:
    """NumPy allocates whatever a header claims. Returns what `check_size` does."""
    is_first_version = npy.read_magic(file) == (1, 0)
    read_header = npy.read_array_header_1_0 if is_first_version else npy.read_array_header_2_0
    shape, _, dtype = read_header(file)
    if not shape:
        raise TrainingError(f"{source} is one value, not rows")
    if dtype.hasobject:
        raise TrainingError(
            f"{source} holds pickled Python objects, which are unsafe to load; "
            "save it with .astype(float), or .astype(str) for labels"
        )
    if math.prod(shape) <= MAX_VALUES and math.prod(shape) * dtype.itemsize > size - file.tell():
        raise TrainingError(f"{source} is cut off: its header claims shape {shape}")
    return check_size(shape, source, dtype.itemsize, held)
