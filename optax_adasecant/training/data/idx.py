"""Reads IDX files, the format that MNIST is published in."""

import gzip
import math
import struct
import zlib
from pathlib import Path

import numpy as np

from optax_adasecant.training.data.raw import RawData, RawSplit, check_size
from optax_adasecant.training.errors import TrainingError, explained

FILE_NAMES = (
    "train-images-idx3-ubyte",
    "train-labels-idx1-ubyte",
    "t10k-images-idx3-ubyte",
    "t10k-labels-idx1-ubyte",
)
_DTYPES = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}
_GZIP_MAGIC = b"\x1f\x8b"


def read_idx_folder(folder: Path) -> RawData:
    """Reads a data set whose files are named as MNIST's are."""
    if not folder.is_dir():
        raise TrainingError(f"{folder} is not a folder")
    return read_idx_files([_find(folder, name) for name in FILE_NAMES])


def read_idx_files(paths: list[Path]) -> RawData:
    """Reads a data set from four files, in the order of `FILE_NAMES`."""
    train, test = (
        RawSplit(_read(images, "images"), _read(labels, "labels"), f"{images} and {labels.name}")
        for images, labels in (paths[:2], paths[2:])
    )
    return RawData(train, test=test)


def _find(folder: Path, name: str) -> Path:
    for spelling in (name, name.replace("-idx", ".idx")):
        # Some unpackers put each file into a folder of its own.
        for path in (folder / spelling, folder / f"{spelling}.gz", folder / name / spelling):
            if path.is_file():
                return path
    raise TrainingError(f"{name} is missing from {folder} (gzipped or plain, with -idx or .idx)")


def _read(path: Path, role: str) -> np.ndarray:
    def take(size: int) -> bytes:
        if len(content := stream.read(size)) < size:
            raise TrainingError(f"{path} is cut off: it claims {size:,} bytes where fewer follow")
        return content

    with explained(f"cannot read {path}", OSError, EOFError, zlib.error), path.open("rb") as file:
        # Browsers unpack downloads and keep the suffix, so the name says nothing.
        stream = gzip.GzipFile(fileobj=file) if file.peek(2).startswith(_GZIP_MAGIC) else file
        zero, code, rank = struct.unpack(">HBB", take(4))
        if zero != 0 or code not in _DTYPES or not 1 <= rank <= 4:
            raise TrainingError(f"{path} is not an IDX file: its magic number is wrong")
        dtype, shape = np.dtype(_DTYPES[code]), struct.unpack(f">{rank}I", take(4 * rank))
        if (rank == 1) != (role == "labels"):
            raise TrainingError(f"{path} should hold {role}, but has shape {shape}")
        check_size(shape, path, dtype.itemsize)
        body = take(math.prod(shape) * dtype.itemsize)
        if stream.read(1):
            raise TrainingError(f"{path} holds more than the {len(body):,} bytes that it claims")
    return np.frombuffer(body, dtype).reshape(shape)
