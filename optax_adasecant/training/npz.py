"""Reads a user's own data from an `.npz` file in Keras's layout."""

import math
import tokenize
import zipfile
import zlib
from pathlib import Path

import numpy as np
from numpy.lib import format as npy

from optax_adasecant.training.errors import TrainingError, explained
from optax_adasecant.training.raw import RawData, RawSplit, check_size

_VALIDATION_NAMES = ("val", "valid", "validation")
_READ_ERRORS = (
    OSError,
    EOFError,
    ValueError,
    RuntimeError,  # An encrypted archive, or an unknown compression method.
    tokenize.TokenError,
    zipfile.BadZipFile,
    zlib.error,
)


def read_npz(path: Path) -> RawData:
    """Reads `x_train`, `y_train`, `x_test`, `y_test` and, if present, `x_val` and `y_val`."""
    with (
        explained(f"cannot read {path} as an .npz file", *_READ_ERRORS),
        zipfile.ZipFile(path) as archive,
    ):
        members = {name.removesuffix(".npy").lower(): name for name in archive.namelist()}
        valid = [name for name in _VALIDATION_NAMES if {f"x_{name}", f"y_{name}"} & members.keys()]
        wanted = [f"{axis}_{split}" for split in ("train", "test", *valid) for axis in "xy"]
        if missing := [name for name in wanted if name not in members]:
            raise TrainingError(
                f"{path} lacks {', '.join(missing)}; it holds {', '.join(members) or 'nothing'}"
            )

        def read_split(split: str) -> RawSplit:
            inputs, labels = (_read_array(archive, members[f"{axis}_{split}"]) for axis in "xy")
            return RawSplit(inputs, labels, f"x_{split} and y_{split} in {path}")

        return RawData(
            read_split("train"), read_split(valid[0]) if valid else None, read_split("test")
        )


def _read_array(archive: zipfile.ZipFile, member: str) -> np.ndarray:
    """Checks the header first, since NumPy allocates whatever it claims."""
    source = f"{member.removesuffix('.npy')} in {archive.filename}"
    with archive.open(member) as file:
        is_first_version = npy.read_magic(file) == (1, 0)
        read_header = npy.read_array_header_1_0 if is_first_version else npy.read_array_header_2_0
        shape, _, dtype = read_header(file)
        if dtype.hasobject:
            raise TrainingError(
                f"{source} holds pickled Python objects, which are unsafe to load; "
                "save it with .astype(float), or .astype(str) for labels"
            )
        check_size(shape, source)
        if math.prod(shape) * dtype.itemsize > archive.getinfo(member).file_size - file.tell():
            raise TrainingError(f"{source} is cut off: its header claims shape {shape}")
        file.seek(0)
        return npy.read_array(file, allow_pickle=False)
