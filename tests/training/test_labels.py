import numpy as np
import pytest
from sklearn.datasets import load_diabetes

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
        RANDOM.integers(31, 50, 3000) / 10,
        RANDOM.lognormal(5, 0.5, 2000).astype(int) * 1000,
        RANDOM.normal(0, 1, 2000).round(1).astype(str),
        RANDOM.normal(0, 1, 200),
    ],
)
def test_measurements_are_regression_targets(from_npz, targets):
    data = from_npz(labelled(targets))
    _, (offset,), (spread,), _ = data.encoding.target
    kept = np.concatenate([split.labels for split in (data.train, data.valid, data.test)])
    assert data.classes == []
    np.testing.assert_allclose(
        np.sort(kept) * spread + offset, np.sort(targets.astype(float)), atol=1e-5 * spread
    )


@pytest.mark.parametrize(
    ("labels", "cause"),
    [
        (np.array([f"patient {row}" for row in range(200)]), "look like identifiers"),
        (RANDOM.integers(18, 90, 3000), "may be measurements or classes; pass --task"),
    ],
)
def test_labels_that_are_not_plain_need_the_task(from_npz, labels, cause):
    with pytest.raises(TrainingError, match=cause):
        from_npz(labelled(labels))
    arrays = labelled(np.tile(labels, 3))
    assert from_npz(arrays, task="classification").classes == np.unique(labels).tolist()


def test_sorted_targets_are_held_out_evenly(from_npz):
    data = from_npz(labelled(np.linspace(0, 1, 600)))
    for split in (data.valid, data.test):
        assert (split.labels.mean(), split.labels.std()) == pytest.approx((0, 1), abs=0.05)


@pytest.mark.parametrize(
    ("labels", "task", "cause"),
    [
        (Y_TRAIN / 2, "classification", "0.5 in row 1 is not a class"),
        (PETS[Y_TRAIN], "regression", "should hold numbers.*'cat'"),
        (np.eye(3)[Y_TRAIN], "regression", "one target a row"),
        (np.append(RANDOM.random(99), np.inf), "regression", "infinity"),
    ],
)
def test_labels_that_do_not_fit_the_task(from_npz, labels, task, cause):
    with pytest.raises(TrainingError, match=cause):
        from_npz(labelled(labels), task=task)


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
    ],
)
def test_splits_that_encode_labels_differently_are_named(from_npz, train, test, cause):
    with pytest.raises(TrainingError, match=f"y_train .* y_test .* differently: .*{cause}"):
        from_npz(blobs() | {"y_train": train, "y_test": test})
