import numpy as np
import pytest
from sklearn.datasets import load_diabetes, load_digits

from optax_adasecant.training.errors import TrainingError
from tests.training.support import blobs

RANDOM = np.random.default_rng(0)
Y_TRAIN, Y_TEST = blobs()["y_train"], blobs()["y_test"]
PETS = np.array(["cat", "dog", "eel"])


def labelled(labels):
    return {"x": RANDOM.random((len(labels), 2)), "y": labels}


@pytest.mark.parametrize(
    "targets",
    [
        load_diabetes().target,
        RANDOM.normal(500, 50, 50_000).astype(int),
        RANDOM.integers(100, 500, 3000),
        RANDOM.lognormal(5, 0.5, 2000).astype(int) * 1000,
        RANDOM.normal(0, 1, 2000).round(1).astype(str),
        RANDOM.normal(0, 1, 200),
        np.array([f"patient {row}" for row in range(200)]),
    ],
)
def test_measurements_and_identifiers_are_not_classes(from_npz, targets):
    with pytest.raises(TrainingError, match="real-valued targets"):
        from_npz(labelled(targets))


@pytest.mark.parametrize(
    "labels",
    [
        np.arange(3000) % 1000,
        np.arange(3000.0) % 200 + 1,
        np.arange(3000) % 150 * 37 + 10_000,
        np.repeat(np.arange(100), 300 // np.arange(1, 101)),
        np.char.add("species ", np.repeat(np.arange(100), 300 // np.arange(1, 101)).astype(str)),
    ],
)
def test_many_classes_are_classes(from_npz, labels):
    assert from_npz(labelled(labels)).classes == np.unique(labels).tolist()


def test_the_user_may_insist(from_npz):
    assert len(from_npz(labelled(load_diabetes().target), labels_are_classes=True).classes) == 214


@pytest.mark.parametrize(
    ("train", "test", "cause"),
    [
        (Y_TRAIN, Y_TEST + 1, "0, 1, 2 against 1, 2, 3"),
        (Y_TRAIN + 1, np.eye(3)[Y_TEST], "1, 2, 3 against 0, 1, 2"),
        (Y_TRAIN % 2, Y_TEST % 2 * 2 - 1, "0, 1 against -1, 1"),
        (PETS[Y_TRAIN], np.char.upper(PETS[Y_TEST]), "'CAT'"),
        (PETS[Y_TRAIN], np.array(["cat", "dog", "eels"])[Y_TEST], "'eels'"),
        (PETS[Y_TRAIN], Y_TEST, "text in one split"),
        (np.eye(3)[Y_TRAIN], np.eye(2)[Y_TEST % 2], "3 one-hot columns and 2"),
        (Y_TRAIN, (Y_TEST + 1) % 3, "rows labelled 0 in the second look like those labelled 2"),
    ],
)
def test_splits_that_encode_labels_differently_are_named(from_npz, train, test, cause):
    with pytest.raises(TrainingError, match=f"y_train .* y_test .* differently: .*{cause}"):
        from_npz(blobs() | {"y_train": train, "y_test": test})


def test_two_swapped_digits_are_found_but_other_writers_are_not_refused(from_npz):
    x, y = load_digits(return_X_y=True)
    arrays = {"x_train": x[:1200], "y_train": y[:1200], "x_test": x[1200:], "y_test": y[1200:]}
    from_npz(arrays)
    with pytest.raises(TrainingError, match="look like"):
        from_npz(arrays | {"y_test": np.array([4, 1, 2, 3, 0, 5, 6, 7, 8, 9])[y[1200:]]})


def test_labels_that_are_noise_never_look_swapped(from_npz):
    for rows in range(20, 120):
        x, y = RANDOM.normal(size=(2 * rows, 3)), np.arange(2 * rows) % 2
        from_npz({"x_train": x[:rows], "y_train": y[:rows], "x_test": x[rows:], "y_test": y[rows:]})
