"""Whatever decides the class must reach the network at a size that it can learn from."""

import numpy as np
import pytest
from sklearn.datasets import load_digits

from tests.training.support import losses, metrics, run, survey

ROWS = 900
LABELS = np.arange(ROWS) % 2
SIGNAL = 2.0 * LABELS - 1 + np.random.default_rng(0).normal(0, 0.2, ROWS)


def noise(*shape):
    return np.random.default_rng(1).random((ROWS, *shape))


def with_first(inputs, feature):
    inputs.reshape(ROWS, -1)[:, 0] = feature
    return inputs


def with_marks(feature, mark, every):
    return np.where(np.arange(ROWS) % every == 3, mark, feature)


@pytest.mark.parametrize(
    "inputs",
    [
        with_first((noise(5) * 255).round(), LABELS),
        with_first((noise(100) * 255).round(), LABELS),
        with_first((noise(100) > 0.5) * (noise(100) * 255).round(), LABELS),
        with_first(noise(5), LABELS * 1e-3),
        with_first(noise(20, 3) * [1, 50, 1000], LABELS),
        with_first(noise(20, 3) + np.array([0, 20, 1000]), LABELS),
        with_first(noise(4, 4) * 255, with_marks(LABELS * 255, -9999, ROWS)),
        with_first(noise(4, 4) * 255, with_marks(LABELS * 255, 65535, ROWS)),
        with_first(noise(3), with_marks(SIGNAL, -9999, 5)),
        with_first(noise(3), with_marks(LABELS, 999, 5)),
        with_first(noise(3), with_marks(SIGNAL, np.finfo(np.float32).min, 7)),
        with_first(noise(3), 1.7e12 + SIGNAL),
    ],
)
def test_the_deciding_feature_is_neither_crushed_nor_huge(from_npz, inputs):
    scaled, labels = from_npz({"x": inputs, "y": LABELS}).train
    assert np.median(scaled[labels == 1, 0]) - np.median(scaled[labels == 0, 0]) > 1.5
    assert abs(scaled).max() < 20


@pytest.mark.parametrize("change", [np.uint8, np.float32, lambda x: x / 16])
@pytest.mark.parametrize("shape", [(64,), (8, 8), (8, 8, 1)])
def test_pictures_keep_one_range_however_saved(from_npz, change, shape):
    pixels, labels = load_digits(return_X_y=True)
    arrays = {"x_train": change(pixels.reshape(-1, *shape)), "y_train": labels}
    data = from_npz(arrays | {"x_test": arrays["x_train"], "y_test": labels})
    np.testing.assert_array_equal(data.test.inputs, pixels / 16)


def test_answers_beside_age_and_weight_are_learnt(small, tmp_path):
    np.savez(tmp_path / "survey.npz", **survey())
    flags = "--dataset", tmp_path / "survey.npz", "--optimizer=adam", "--learning-rate=0.02"
    run(*small, *flags, "--epochs=4", "--out", tmp_path)
    assert metrics(tmp_path)[-1]["test_error"] < 0.05
    assert losses(tmp_path)[-1] < 0.5
