import functools
import gzip
import http.server
import importlib.util
import io
import socket
import struct
import threading
import zlib

import numpy as np
import pytest
import tensorflow_datasets as tfds
from array_record.python.array_record_module import ArrayRecordReader
from PIL import Image
from tensorflow_datasets.core.download import checksums
from tfrecord import TFRecordWriter

from optax_adasecant.training.data import downloads, load_dataset
from optax_adasecant.training.errors import TrainingError
from tests.training.support import PATIENCE, blobs, closed_port, idx_files


class QuietHandler(http.server.SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass


@pytest.fixture(autouse=True)
def root(tmp_path, monkeypatch):
    monkeypatch.setenv("TFDS_DATA_DIR", str(tmp_path / "tfds"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    return tmp_path / "tfds"


@pytest.fixture
def published(tmp_path):
    folder = tmp_path / "published"
    folder.mkdir()
    for name, content in idx_files().items():
        (folder / f"{name}.gz").write_bytes(gzip.compress(content))
    return folder


@pytest.fixture
def point_at(published, monkeypatch):
    """Replaces TFDS's addresses and checksums by a loopback port and those of our files."""

    def point(port):
        files = {
            f"http://127.0.0.1:{port}/{path.name}": checksums.compute_url_info(path)
            for path in published.iterdir()
        }
        monkeypatch.setattr(downloads, "_published_files", lambda _: files)

    return point


@pytest.fixture
def server(published, point_at):
    handler = functools.partial(QuietHandler, directory=published)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        point_at(server.server_port)
        yield
        server.shutdown()


def png(image):
    """TFDS needs TensorFlow to encode an array, but takes a ready file as it is."""
    if isinstance(image, bytes):
        return io.BytesIO(image)
    file = io.BytesIO()
    (Image.fromarray(image.squeeze()) if isinstance(image, np.ndarray) else image).save(file, "PNG")
    file.seek(0)
    return file


def convert_to_tfrecord(root):
    """TFDS needs TensorFlow to write its default format, too."""

    def framed(content):
        return content + TFRecordWriter.masked_crc(content)

    for shard in list(root.glob("toy/*/*.array_record*")):
        records = ArrayRecordReader(str(shard)).read_all()
        content = b"".join(framed(len(r).to_bytes(8, "little")) + framed(r) for r in records)
        shard.with_name(shard.name.replace("array_record", "tfrecord")).write_bytes(content)
        shard.unlink()
    (info,) = root.glob("toy/*/dataset_info.json")
    info.write_text(info.read_text().replace("array_record", "tfrecord"))


def prepare(root, splits, shape=(4, 4, 1), label=None, dtype=np.uint8):
    """Prepares a set called `toy` from pairs of images and labels."""
    with tfds.core.registered.skip_registration():

        class Toy(tfds.core.GeneratorBasedBuilder):
            VERSION = tfds.core.Version("1.0.0")

            def _info(self):
                features = {
                    "picture": tfds.features.Image(shape=shape, dtype=dtype),
                    "kind": label or tfds.features.ClassLabel(num_classes=3),
                }
                return tfds.core.DatasetInfo(
                    builder=self,
                    features=tfds.features.FeaturesDict(features),
                    supervised_keys=("picture", "kind"),
                    disable_shuffling=True,
                )

            def _split_generators(self, _):
                return {name: self._generate_examples(*split) for name, split in splits.items()}

            def _generate_examples(self, images, labels):
                for row, (image, label) in enumerate(zip(images, labels, strict=True)):
                    yield row, {"picture": png(image), "kind": label}

    config = tfds.download.DownloadConfig(try_download_gcs=False)
    Toy(data_dir=root, file_format="array_record").download_and_prepare(download_config=config)


def toy_splits():
    x_train, y_train, x_test, y_test = blobs().values()
    return {"train": (x_train[..., None], y_train), "test": (x_test[..., None], y_test)}


@pytest.mark.parametrize("name", ["mnist", "fashion_mnist"])
def test_tfds_has_a_checksum_for_each_file(name):
    files = downloads._published_files(name)
    assert {url.rpartition("/")[2] for url in files} == {f"{file}.gz" for file in idx_files()}
    assert all(len(info.checksum) == 64 for info in files.values())


@pytest.mark.parametrize("name", ["mnist", "fashion_mnist"])
def test_downloads_once_without_tensorflow(server, published, name):
    assert importlib.util.find_spec("tensorflow") is None
    expected = load_dataset(data_dir=published).fingerprint()
    assert load_dataset(name).fingerprint() == expected
    for path in published.iterdir():
        path.unlink()
    assert load_dataset(name).fingerprint() == expected


def test_a_wrong_checksum_is_refused_and_not_cached(server, published, refusal):
    path = published / "train-labels-idx1-ubyte.gz"
    genuine = path.read_bytes()
    path.write_bytes(gzip.compress(gzip.decompress(genuine)[:-1] + b"\0"))
    assert "does not match the known hash" in refusal("--dataset", "mnist")
    path.write_bytes(genuine)
    assert load_dataset("mnist").valid.labels[-1] == 2


def test_no_network(launch):
    # Every request goes to a proxy on a closed port.
    proxy = f"http://127.0.0.1:{closed_port()}"
    process = launch("--dataset=mnist", http_proxy=proxy, https_proxy=proxy, no_proxy="")
    (line,) = process.communicate(timeout=PATIENCE)[1].splitlines()
    assert process.returncode == 1
    assert "cannot download mnist" in line
    assert "Connection refused" in line


def test_a_server_that_never_answers(point_at, refusal, monkeypatch):
    monkeypatch.setattr(downloads, "_TIMEOUT_SECONDS", 0.05)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        point_at(silent.getsockname()[1])
        assert "timed out" in refusal("--dataset", "mnist")


@pytest.mark.parametrize("name", ["toy", "toy:1.0.0"])
def test_a_prepared_set_loads_by_name(root, published, name):
    prepare(root, toy_splits())
    expected = load_dataset(data_dir=published).fingerprint()
    assert load_dataset(name).fingerprint() == expected
    assert load_dataset(name, root.rename(root.with_name("moved"))).fingerprint() == expected


def test_a_set_in_tfrecord_files(root, published):
    # How an empty record, as TensorFlow writes it, ends: the checksums of its length and content.
    assert (
        TFRecordWriter.masked_crc(bytes(8)) + TFRecordWriter.masked_crc(b"")
    ).hex() == "29039807d8ea82a2"
    prepare(root, toy_splits())
    convert_to_tfrecord(root)
    assert load_dataset("toy").fingerprint() == load_dataset(data_dir=published).fingerprint()
    (shard,) = root.glob("toy/*/*train.tfrecord*")
    whole = shard.read_bytes()
    for damaged in (whole[:-1], whole[:99] + bytes([whole[99] ^ 1]) + whole[100:], b""):
        shard.write_bytes(damaged)
        with pytest.raises(TrainingError, match="cut off"):
            load_dataset("toy")


def test_ragged_images_with_withheld_test_labels(root):
    images = [np.full((5 + row, 9, 3), row, np.uint8) for row in range(36)]
    splits = {"train": (images, np.arange(36) % 3), "test": (images, [-1] * 36)}
    prepare(root, splits, shape=(None, None, 3))
    data = load_dataset("toy", scaling="none")
    assert (data.features, data.classes) == (32 * 32 * 3, [0, 1, 2])
    np.testing.assert_allclose(data.test.inputs.mean(axis=1), range(30, 36), rtol=1e-5)


def test_a_set_without_classes_is_refused(root):
    prepare(root, toy_splits(), label=tfds.features.Scalar(np.int64))
    with pytest.raises(TrainingError, match="not an image-classification set"):
        load_dataset("toy")


def test_a_cut_off_set_is_refused(root, refusal):
    prepare(root, toy_splits())
    (shard,) = root.glob("toy/*/*train.array_record*")
    shard.write_bytes(shard.read_bytes()[:1000])
    assert "cannot read toy" in refusal("--dataset", "toy")


def test_files_that_tfds_downloaded_are_used(point_at, published, root):
    point_at(closed_port())
    (root / "downloads" / "mnist").mkdir(parents=True)
    for number, path in enumerate(published.iterdir()):
        (root / "downloads" / "mnist" / f"mangled{number}.gz").write_bytes(path.read_bytes())
    assert load_dataset("mnist").fingerprint() == load_dataset(data_dir=published).fingerprint()


def test_a_split_named_val_is_used_and_others_are_reported(root, caplog):
    splits = toy_splits()
    few = tuple(array[:7] for array in splits["test"])
    prepare(root, splits | {"val": few, "extra": few})
    data = load_dataset("toy")
    assert (len(data.train.labels), len(data.valid.labels)) == (120, 7)
    assert "not used: 'extra'" in caplog.text


def png_of_16_bit_colour(pixel):
    """Pillow writes no such file."""

    def chunk(kind, body):
        return (
            struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))
        )

    rows = (b"\0" + struct.pack(">3H", *pixel) * 2) * 2
    header = chunk(b"IHDR", struct.pack(">2I5B", 2, 2, 16, 2, 0, 0, 0))
    return b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT", zlib.compress(rows)) + chunk(b"IEND", b"")


def filled(mode, colour):
    return Image.new(mode, (2, 2), colour)


@pytest.mark.parametrize(
    ("image", "dtype", "pixel"),
    [
        (filled("RGB", (10, 20, 30)).quantize(), np.uint8, [10, 20, 30]),
        (filled("RGB", (70, 70, 70)).quantize(), np.uint8, [70]),
        (filled("RGBA", (10, 20, 30, 40)), np.uint8, [10, 20, 30]),
        (filled("RGB", (10, 20, 30)), np.uint8, [10, 20, 30, 255]),
        (filled("L", 9), np.uint8, [9, 9, 9]),
        (filled("1", 1), np.uint8, [255]),
        (filled("I;16", 0x1234), np.uint8, [0x12]),
        (filled("I;16", 0x1234), np.uint16, [0x1234]),
        (filled("L", 0x12), np.uint16, [0x1212]),
        (png_of_16_bit_colour((1, 0x1234, 300)), np.uint16, [1, 0x1234, 300]),
        (png_of_16_bit_colour((1, 0x1234, 300)), np.uint8, [0, 0x12, 1]),
    ],
    ids=lambda value: getattr(value, "mode", ""),
)
def test_pictures_have_the_channels_and_depth_that_the_set_declares(root, image, dtype, pixel):
    split = ([image] * 6, np.arange(6) % 3)
    prepare(root, dict.fromkeys(["train", "val", "test"], split), (2, 2, len(pixel)), dtype=dtype)
    assert load_dataset("toy", scaling="none").train.inputs[0].tolist() == pixel * 4
