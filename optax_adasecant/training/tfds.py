"""Reads data sets through TensorFlow Datasets, without TensorFlow.

`tensorflow_datasets` is imported inside the functions, since most runs never need it.
"""

import contextlib
import functools
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any
from unittest import mock

import google_crc32c
import numpy as np
from PIL import Image
from tqdm.auto import tqdm

from optax_adasecant.training import idx
from optax_adasecant.training.errors import TrainingError, explained
from optax_adasecant.training.raw import RawData, RawSplit, check_size

_DOWNLOADABLE = ("mnist", "fashion_mnist")
_RETRIES = 2
_TIMEOUT_SECONDS = 15
# A dense network cannot take large or ragged images, so those are resized.
_MAX_SIDE = 64
_RESIZED_SIDE = 32


def read_tfds(name: str, root: Path | None = None) -> RawData:
    """Reads a set that is prepared under `root`, or downloads MNIST or Fashion-MNIST there."""
    root = root or Path(os.environ.get("TFDS_DATA_DIR", "~/tensorflow_datasets")).expanduser()
    if is_prepared(name, root):
        # TFDS and its record readers raise many kinds of exception for a damaged set.
        with explained(f"cannot read {name} from {root}", Exception):
            return _read_prepared(name, root)
    if name in _DOWNLOADABLE:
        return idx.read_idx_files(_download(name, root))
    raise TrainingError(
        f"unknown data set {name!r}: it is not digits, mnist, fashion_mnist or an .npz file, "
        f"and TensorFlow Datasets has not prepared it in {root}"
    )


def is_prepared(name: str, root: Path) -> bool:
    """Whether `root` holds some version of `name`, which may read `set/config:version`."""
    folder = root / name.partition(":")[0]
    patterns = ("*.*.*/dataset_info.json", "*/*.*.*/dataset_info.json")
    return any(any(folder.glob(pattern)) for pattern in patterns)


def _published_files(name: str) -> dict[str, Any]:
    """The URL, size and SHA-256 of each file, as TFDS records them."""
    import tensorflow_datasets as tfds

    return tfds.builder_cls(name).url_infos or {}


def _download(name: str, root: Path) -> list[Path]:
    """Fetches the IDX files, but skips TFDS's preparation: it needs TensorFlow, and shuffles."""
    import tensorflow_datasets as tfds

    files = _published_files(name)
    urls = {url.rpartition("/")[2].removesuffix(".gz"): url for url in files}
    with explained(f"cannot download {name}", Exception), _impatient_downloads():
        manager = tfds.download.DownloadManager(
            download_dir=root / "downloads",
            dataset_name=name,
            url_infos=files,
            force_checksums_validation=True,
        )
        with tqdm(idx.FILE_NAMES, f"Downloading {name}", unit="file", delay=1) as names:
            return [Path(manager.download(urls[file])) for file in names]


@contextlib.contextmanager
def _impatient_downloads() -> Iterator[None]:
    """TFDS has no options for this: offline it retries for minutes, and it never times out."""
    from tensorflow_datasets.core.download import downloader
    from tensorflow_datasets.core.utils import tqdm_utils

    open_url = functools.partial(downloader._open_url, timeout=_TIMEOUT_SECONDS)
    with (
        mock.patch.multiple(downloader, MAX_RETRIES=_RETRIES, _open_url=open_url),
        mock.patch.object(tqdm_utils, "_active", False),
    ):
        yield


def _read_prepared(name: str, root: Path) -> RawData:
    from tensorflow_datasets.core import read_only_builder

    # Unlike `tfds.builder`, this runs none of the set's own code and consults no remote index.
    builder = read_only_builder.builder_from_files(name, data_dir=os.fspath(root))
    splits = builder.info.splits
    if "train" not in splits:
        raise TrainingError(f"{name} has no split called train, only {', '.join(splits)}")
    train, valid, test = (
        _read_split(builder, split) if split in splits else None
        for split in ("train", "validation", "test")
    )
    if train is None:
        raise TrainingError(f"the training split of {name} has no labels")
    return RawData(train, valid, test)


def _read_split(builder: Any, split: str) -> RawSplit | None:
    """Decodes a whole split. One whose labels are withheld (as -1) counts as absent."""
    image_key, label_key = _supervised_keys(builder.info)
    source = f"the images and labels in the {split} split of {builder.name}"
    rows = builder.info.splits[split].num_examples
    *sides, channels = builder.info.features[image_key].shape
    resize = any(side is None or side > _MAX_SIDE for side in sides)
    check_size([rows, *([_RESIZED_SIDE] * 2 if resize else sides), channels or 3], source)

    images, labels = [], []
    for example in _examples(builder, split):
        images.append(_resized(example[image_key]) if resize else example[image_key])
        labels.append(example[label_key])
    if len(labels) != rows:
        raise TrainingError(f"{source} are cut off: {len(labels)} rows of {rows}")
    if all(label == -1 for label in labels):
        return None
    return RawSplit(np.stack(images), np.asarray(labels), source)


def _supervised_keys(info: Any) -> tuple[str, str]:
    from tensorflow_datasets import features

    keys = info.supervised_keys or ("image", "label")
    kinds = (features.Image, features.ClassLabel)
    for key, kind in zip(keys[:2], kinds, strict=True):
        if not (
            isinstance(key, str) and key in info.features and isinstance(info.features[key], kind)
        ):
            raise TrainingError(
                f"{info.name} is not an image-classification set: {key} is no {kind.__name__}"
            )
    return keys[:2]


def _examples(builder: Any, split: str) -> Iterable[dict[str, Any]]:
    if builder.info.file_format is not None and builder.info.file_format.value != "tfrecord":
        return builder.as_data_source(split)
    paths = builder.info.splits[split].filepaths
    records = (record for path in paths for record in _tfrecords(Path(path)))
    return map(builder.info.features.deserialize_example_np, records)


def _tfrecords(path: Path) -> Iterator[bytes]:
    """Reads TFDS's default file format, for which TFDS itself needs TensorFlow."""
    with path.open("rb") as file:
        while header := file.read(12):
            length = int.from_bytes(header[:8], "little")
            record = file.read(length) if header[8:] == _masked_crc(header[:8]) else None
            if record is None or file.read(4) != _masked_crc(record):
                raise TrainingError(f"{path} is cut off or damaged")
            yield record


def _masked_crc(content: bytes) -> bytes:
    crc = google_crc32c.value(content)
    return ((((crc >> 15) | (crc << 17)) + 0xA282EAD8) % 2**32).to_bytes(4, "little")


def _resized(image: np.ndarray) -> np.ndarray:
    size = (_RESIZED_SIDE, _RESIZED_SIDE)
    planes = np.moveaxis(image, -1, 0).astype(np.float32)
    resized = [Image.fromarray(plane).resize(size, Image.Resampling.BILINEAR) for plane in planes]
    return np.stack([np.asarray(plane) for plane in resized], axis=-1)
