"""Reads IDX files, the format that MNIST is published in."""

import gzip
import math
import struct
import zlib
from io import BufferedIOBase
from pathlib import Path

import numpy as np

from optax_adasecant.training.data.raw import RawData, RawSplit, check_size, read_up_to
from optax_adasecant.training.errors import TrainingError, explained

FILE_NAMES = (
    "train-images-idx3-ubyte",
    "train-labels-idx1-ubyte",
    "t10k-images-idx3-ubyte",
    "t10k-labels-idx1-ubyte",
)
_DTYPES = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}
_GZIP_MAGIC = b"\x1f\x8b"


def read_idx(path: Path) -> np.ndarray:
    """Reads one IDX file, gzipped or plain."""
    with explained(f"cannot read {path}", OSError, EOFError, zlib.error), path.open("rb") as file:
        # Browsers unpack downloads and keep the suffix, so the name says nothing.
        stream = gzip.GzipFile(fileobj=file) if file.peek(2).startswith(_GZIP_MAGIC) else file
        dtype, shape = _read_header(stream, path)
        check_size(shape, path, dtype.itemsize)
        size = math.prod(shape) * dtype.itemsize
        body = read_up_to(stream, size + 1, path)
    if len(body) < size:
        raise TrainingError(
            f"{path} is cut off: its header claims {size:,} bytes of data, "
            f"but it holds {len(body):,}"
        )
    if len(body) > size:
        raise TrainingError(f"{path} holds more than the {size:,} bytes that its header claims")
    return np.frombuffer(body, dtype).reshape(shape)


def read_idx_files(paths: list[Path]) -> RawData:
    """Reads a data set from four files, in the order of `FILE_NAMES`."""
    return RawData(train=_read_pair(*paths[:2]), test=_read_pair(*paths[2:]))


def read_idx_folder(folder: Path) -> RawData:
    """Reads a data set whose files are named as MNIST's are."""
    if not folder.is_dir():
        raise TrainingError(f"{folder} is not a folder")
    return read_idx_files([_find(folder, name) for name in FILE_NAMES])


def is_idx_folder(folder: Path) -> bool:
    """Whether the folder has training images under one of MNIST's spellings."""
    return any(folder.glob("train-images[-.]idx3-ubyte*"))


def _find(folder: Path, name: str) -> Path:
    for spelling in (name, name.replace("-idx", ".idx")):
        # Some unpackers put each file into a folder of its own.
        for path in (folder / spelling, folder / f"{spelling}.gz", folder / name / spelling):
            if path.is_file():
                return path
    raise TrainingError(f"{name} is missing from {folder} (gzipped or plain, with -idx or .idx)")


def _read_pair(images_path: Path, labels_path: Path) -> RawSplit:
    images, labels = read_idx(images_path), read_idx(labels_path)
    if images.ndim < 2:
        raise TrainingError(f"{images_path} should hold images, but has shape {images.shape}")
    if labels.ndim != 1:
        raise TrainingError(f"{labels_path} should hold labels, but has shape {labels.shape}")
    return RawSplit(images, labels, f"{images_path} and {labels_path.name}")


def _read_header(stream: BufferedIOBase, path: Path) -> tuple[np.dtype, tuple[int, ...]]:
    try:
        zero, code, rank = struct.unpack(">HBB", stream.read(4))
        if zero != 0 or code not in _DTYPES or not 1 <= rank <= 4:
            raise TrainingError(f"{path} is not an IDX file: its magic number is wrong")
        return np.dtype(_DTYPES[code]), struct.unpack(f">{rank}I", stream.read(4 * rank))
    except struct.error:
        raise TrainingError(f"{path} is cut off: it ends inside its header") from None
