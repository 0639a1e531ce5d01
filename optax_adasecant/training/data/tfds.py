"""Reads sets that TensorFlow Datasets has prepared, without TensorFlow.

`tensorflow_datasets` is imported inside the functions, since most runs never need it.
"""

import logging
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from optax_adasecant.training.data import pictures
from optax_adasecant.training.data.raw import RawData, RawSplit, check_size, find_splits
from optax_adasecant.training.errors import TrainingError, explained, listed

_logger = logging.getLogger(__name__)

# A TFRecord's length and two checksums.
_FRAME_BYTES = 16


def is_prepared(name: str, root: Path) -> bool:
    """Whether `root` holds some version of `name`, which may read `set/config:version`."""
    folder = root / name.partition(":")[0]
    patterns = ("*.*.*/dataset_info.json", "*/*.*.*/dataset_info.json")
    return name[:1].isalpha() and any(any(folder.glob(pattern)) for pattern in patterns)


def read_prepared(name: str, root: Path) -> RawData:
    """Reads an image-classification set that is prepared under `root`."""
    from tensorflow_datasets.core import read_only_builder

    # TFDS and its record readers raise many kinds of exception for a damaged set.
    with explained(f"cannot read {name} from {root}", Exception):
        # Unlike `tfds.builder`, this runs none of the set's own code and consults no remote index.
        builder = read_only_builder.builder_from_files(name, data_dir=os.fspath(root))
        present = list(map(str, builder.info.splits))
        named = find_splits(present)
        if "train" not in named:
            raise TrainingError(f"{name} has no split called train, only {listed(present)}")
        if unused := [split for split in present if split not in named.values()]:
            _logger.warning("%s: splits that are not used: %s", name, listed(unused))
        splits = {split: _read_split(builder, stored) for split, stored in named.items()}
    return RawData(**splits, labels_are_classes=True)


def _read_split(builder: Any, split: str) -> RawSplit:
    """Decodes a whole split. Labels that are withheld are stored as -1."""
    from tensorflow_datasets.core.features import ClassLabel, Image

    image_key, label_key = map(str, (builder.info.supervised_keys or ("image", "label"))[:2])
    features = dict(builder.info.features.items())
    for key, kind in {image_key: Image, label_key: ClassLabel}.items():
        if not isinstance(features.get(key), kind):
            raise TrainingError(
                f"{builder.name} is not an image-classification set: {key} is no {kind.__name__}"
            )
    source = f"the images and labels in the {split} split of {builder.name}"
    rows, stored = builder.info.splits[split].num_examples, np.dtype(features[image_key].np_dtype)
    *sides, channels = features[image_key].shape
    resize, channels = pictures.must_resize(sides), channels or 3
    dtype = np.dtype(np.float32) if resize else stored
    shape = (rows, *(pictures.RESIZED if resize else sides), channels)
    check_size(shape, source, dtype.itemsize)

    images, labels = np.empty(shape, dtype), []
    for row, example in enumerate(_examples(builder, split, image_key)):
        image = pictures.decode(example[image_key], channels, stored)
        images[row] = pictures.resized(image) if resize else image
        labels.append(example[label_key])
    if len(labels) != rows:
        raise TrainingError(f"{source} are cut off: {len(labels)} rows of {rows}")
    is_withheld = all(label == -1 for label in labels)
    return RawSplit(images, None if is_withheld else np.asarray(labels), source)


def _examples(builder: Any, split: str, image_key: str) -> Iterable[dict[str, Any]]:
    from tensorflow_datasets import decode

    decoders = {image_key: decode.SkipDecoding()}
    if builder.info.file_format is not None and builder.info.file_format.value != "tfrecord":
        return builder.as_data_source(split, decoders=decoders)
    return (
        builder.info.features.deserialize_example_np(record, decoders=decoders)
        for path in builder.info.splits[split].filepaths
        for record in _tfrecords(Path(path))
    )


def _tfrecords(path: Path) -> Iterator[bytes]:
    """Reads TFDS's default file format, for which TFDS itself needs TensorFlow."""
    from tfrecord import TFRecordWriter, tfrecord_iterator

    damaged = f"{path} is cut off or damaged"
    with explained(damaged, RuntimeError, MemoryError, OverflowError), path.open("rb") as file:
        for record in map(bytes, tfrecord_iterator(os.fspath(path))):
            # That reader passes over the checksum, which is all that guards a label.
            framed = file.read(len(record) + _FRAME_BYTES)
            if not framed.endswith(TFRecordWriter.masked_crc(record)):
                raise TrainingError(damaged)
            yield record
