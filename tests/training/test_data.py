import gzip
import io
import struct
import zipfile

import numpy as np
import pytest

from optax_adasecant.training.data import load_dataset
from optax_adasecant.training.errors import TrainingError
from tests.training.support import blobs, idx_bytes, idx_files

IMAGES, LABELS = "train-images-idx3-ubyte", "train-labels-idx1-ubyte"
FILES = idx_files()


@pytest.fixture
def from_idx(tmp_path):
    def load(files):
        for name, content in files.items():
            if content is not None:
                (tmp_path / name).write_bytes(content)
        return load_dataset("mnist", tmp_path)

    return load


def changed(axis, change):
    return {name: change(a) if name[0] == axis else a for name, a in blobs().items()}


def assert_is_blobs(data):
    x_train, y_train, x_test, y_test = blobs().values()
    expected = ((x_train[:100], y_train[:100]), (x_train[100:], y_train[100:]), (x_test, y_test))
    for split, (images, labels) in zip((data.train, data.valid, data.test), expected, strict=True):
        assert (split.inputs.dtype, split.labels.dtype) == (np.float32, np.int32)
        np.testing.assert_allclose(split.inputs, images.reshape(-1, 16) / 255, atol=1e-6)
        np.testing.assert_array_equal(split.labels, labels)


def test_digits_are_the_default():
    data = load_dataset()
    assert sum(len(split.labels) for split in (data.train, data.valid, data.test)) == 1797
    assert (data.features, data.classes) == (64, list(range(10)))


@pytest.mark.parametrize("dot", ["-", "."])
@pytest.mark.parametrize("suffix", ["", ".gz"])
@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_idx_under_any_spelling(from_idx, dot, suffix, pack):
    files = {name.replace("-idx", f"{dot}idx") + suffix: pack(b) for name, b in FILES.items()}
    assert_is_blobs(from_idx(files))


def test_idx_unpacked_into_folders(from_idx, tmp_path):
    for name in FILES:
        (tmp_path / name).mkdir()
    assert_is_blobs(from_idx({f"{n}/{n.replace('-idx', '.idx')}": b for n, b in FILES.items()}))


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        (LABELS, None, "is missing"),
        (IMAGES, b"", "cut off"),
        (IMAGES, FILES[IMAGES][:9], "cut off"),
        (IMAGES, FILES[IMAGES][:-1], "cut off"),
        (IMAGES, gzip.compress(FILES[IMAGES])[:-30], "ended before"),
        (IMAGES, gzip.compress(FILES[IMAGES])[:-8] + bytes(8), "CRC"),
        (IMAGES, FILES[IMAGES] + b"\0", "holds more"),
        (IMAGES, struct.pack(">4I", 0x803, 10**6, 28, 28), "claims 784,000,000 bytes"),
        (IMAGES, struct.pack(">4I", 0x803, *[2**32 - 1] * 3), "more than the limit"),
        (IMAGES, struct.pack(">4I", 0x803, 0, *[2**32 - 1] * 2), "no values"),
        (IMAGES, b"<html>Not found</html>", "not an IDX file"),
        (IMAGES, FILES[LABELS], "should hold images"),
        (LABELS, FILES[IMAGES], "should hold labels"),
        (LABELS, idx_bytes(np.arange(119)), "120 rows but 119 labels"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_idx_names_the_file_and_the_cause(from_idx, name, content, cause):
    with pytest.raises(TrainingError, match=f"{name}.*{cause}"):
        from_idx(FILES | {name: content})


@pytest.mark.parametrize(
    "change",
    [
        lambda x: x,
        lambda x: x.astype(np.int64),
        lambda x: x.astype(np.float16),
        lambda x: x.astype(">f4"),
        lambda x: x / 255,
        lambda x: (x / 255 - 0.13) / 0.31,
        lambda x: x.astype(np.uint16) * 257,
        lambda x: x[..., None],
        lambda x: x[:, None],
        np.asfortranarray,
    ],
)
def test_images_however_saved(from_npz, change):
    assert_is_blobs(from_npz(changed("x", change)))


@pytest.mark.parametrize(
    ("change", "classes"),
    [
        (lambda y: y[:, None], [0, 1, 2]),
        (lambda y: y[None], [0, 1, 2]),
        (lambda y: y.astype(np.float32), [0, 1, 2]),
        (lambda y: np.eye(3)[y], [0, 1, 2]),
        (lambda y: np.eye(3, dtype=bool)[y], [0, 1, 2]),
        (lambda y: y + 1, [1, 2, 3]),
        (lambda y: (y - 1) * 10**12, [-(10**12), 0, 10**12]),
        (lambda y: np.array(["cat", "dog", "élan"])[y], ["cat", "dog", "élan"]),
        (lambda y: np.array([b"a", b"b", "é".encode()])[y], ["a", "b", "é"]),
    ],
)
def test_labels_however_saved(from_npz, change, classes):
    data = from_npz(changed("y", change))
    assert_is_blobs(data)
    assert data.classes == classes


def test_compressed_with_capitals_and_other_arrays(from_npz):
    arrays = {name.replace("x", "X"): array for name, array in blobs().items()}
    assert_is_blobs(from_npz(arrays | {"notes": np.array([{}])}, np.savez_compressed))


def test_own_validation_split_is_used(from_npz):
    arrays = blobs()
    data = from_npz(arrays | {"x_val": arrays["x_test"][:7], "y_val": arrays["y_test"][:7]})
    assert len(data.train.labels) == 120
    np.testing.assert_array_equal(data.valid.inputs, data.test.inputs[:7])


@pytest.mark.parametrize(
    ("counts", "held"),
    [([60, 30, 30], [10, 5, 5]), ([1188, 12], [198, 2]), ([12, 1188], [2, 198]), ([2, 1], [1, 0])],
)
def test_rows_sorted_by_class_are_held_out_by_class(from_npz, counts, held):
    labels = np.repeat(range(len(counts)), counts)
    rows = np.arange(len(labels))
    arrays = {"x_train": rows, "y_train": labels, "x_test": rows, "y_test": labels}
    data = from_npz(arrays, scaling="none")
    assert np.bincount(data.valid.labels, minlength=len(counts)).tolist() == held
    assert sorted([*data.train.inputs[:, 0], *data.valid.inputs[:, 0]]) == rows.tolist()


def test_a_table_is_standardised_by_its_training_rows(from_npz):
    def table(x):
        return np.stack([1.7e9 + x[:, 3, 0], x[:, 3, 1] * 1e-6, np.full(len(x), 0.1)], axis=1)

    data = from_npz(changed("x", table))
    np.testing.assert_allclose(data.train.inputs.mean(axis=0), 0, atol=1e-6)
    np.testing.assert_allclose(data.train.inputs.std(axis=0), [1, 1, 0], atol=1e-6)


def test_a_label_unseen_in_training_is_a_class_and_a_warning(from_npz, caplog):
    labels = np.append(blobs()["y_test"][:-1], 3)
    assert from_npz(blobs() | {"y_test": labels}).classes == [0, 1, 2, 3]
    assert "no training row has label [3]" in caplog.text


@pytest.mark.parametrize(
    "names",
    [
        "train_x train_y test_x test_y val_x val_y",
        "trainX trainY testX testY validX validY",
        "X y X_test y_test X_dev y_dev",
        "train_images train_labels test_images test_labels val_images val_labels",
    ],
)
def test_keys_however_spelt(from_npz, caplog, names):
    arrays = [*blobs().values(), *list(blobs(test_rows=9).values())[2:]]
    data = from_npz(dict(zip(names.split(), arrays, strict=True)))
    assert [len(split.labels) for split in (data.train, data.test, data.valid)] == [120, 31, 9]
    assert not caplog.text


def test_missing_splits_are_held_out_and_unused_arrays_reported(from_npz, caplog):
    x, y, x_test, _ = blobs().values()
    data = from_npz({"X": x, "y": y, "weights": y, "x_test": x_test})
    assert [len(split.labels) for split in (data.train, data.valid, data.test)] == [84, 16, 20]
    assert "not used: 'weights'" in caplog.text
    assert "x_test in" in caplog.text


@pytest.mark.parametrize(
    ("arrays", "cause"),
    [
        ({"arr_0": np.ones(3), "arr_1": np.ones(3)}, "lacks x and y.*it holds 'arr_0', 'arr_1'"),
        ({"x": np.ones(3)}, "there are no labels"),
        ({"x_test": np.ones(3), "y_test": np.ones(3)}, "no training split"),
        (blobs() | {"y_val": np.ones(3)}, "has y_val but no inputs"),
        (blobs() | {"y_test": np.arange(5)}, "31 rows but 5 labels"),
        (blobs() | {"x_test": np.ones((31, 2, 8))}, r"shape \(2, 8\)"),
        (blobs() | {"x_test": blobs()["x_test"] / 255}, "scale the splits alike"),
        (blobs() | {"y_test": np.array(["a"] * 31)}, "text in one split"),
        (blobs(test_rows=0), "x_test.*no values"),
        (blobs(rows=3), "too few rows"),
        (changed("x", lambda x: np.where(x == 7, np.nan, x)), r"row \d+ holds NaN"),
        (changed("x", lambda x: x.astype(str)), "real numbers"),
        (changed("x", lambda x: x.astype(object)), "pickled"),
        (changed("y", lambda y: y / 2), "0.5 in row 1 is not a class"),
        (changed("y", lambda y: np.where(y, y, np.nan)), "nan in row 0 is not a class"),
        (changed("y", lambda y: 1 - np.eye(3)[y]), "not one-hot"),
        (changed("y", lambda y: y * 0), "two classes"),
    ],
)
def test_bad_npz_names_the_cause(from_npz, arrays, cause):
    with pytest.raises(TrainingError, match=cause):
        from_npz(arrays)


@pytest.mark.parametrize(("rows", "cause"), [(10**6, "cut off"), (10**12, "more than the limit")])
def test_npz_header_that_claims_too_much(tmp_path, rows, cause):
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(
        header, {"descr": "<f8", "fortran_order": False, "shape": (rows, 784)}
    )
    with zipfile.ZipFile(tmp_path / "data.npz", "w") as archive:
        for name in blobs():
            archive.writestr(f"{name}.npy", header.getvalue())
    with pytest.raises(TrainingError, match=f"x_train.*{cause}"):
        load_dataset(str(tmp_path / "data.npz"))


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_damage_anywhere_in_an_npz_is_an_error_or_harmless(from_npz, tmp_path, save):
    expected = from_npz(blobs(), save).fingerprint()
    path = tmp_path / "data.npz"
    whole = path.read_bytes()
    for at in range(0, len(whole), 13):
        for damaged in (whole[:at], whole[:at] + bytes([whole[at] ^ 0x55]) + whole[at + 1 :]):
            path.write_bytes(damaged)
            try:
                assert load_dataset(str(path)).fingerprint() == expected
            except TrainingError as error:
                assert "data.npz" in str(error)
