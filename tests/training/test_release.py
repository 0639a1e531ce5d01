"""Run folders that release 0.1.0 wrote open and resume.

The archive holds those folders, less their pictures, and in `expected.json` what that release
predicted from them and reached one epoch later. Never write it again with a later release.
"""

import json
import shutil
import tarfile
from pathlib import Path

import jax
import numpy as np
import orbax.checkpoint as ocp
import pytest
from flax import nnx
from sklearn.datasets import load_digits

from optax_adasecant import block_adasecant
from optax_adasecant.maxout import MaxoutNetwork
from optax_adasecant.training import loop
from optax_adasecant.training.checkpoints import Checkpoints
from optax_adasecant.training.errors import TrainingError
from optax_adasecant.training.placement import Placement
from optax_adasecant.training.predict import load_classifier
from tests.training.support import losses, metrics, run, survey


@pytest.fixture
def expected(tmp_path):
    with tarfile.open(Path(__file__).with_name("runs_0_1_0.tar.xz")) as archive:
        archive.extractall(tmp_path, filter="data")
    return json.loads((tmp_path / "expected.json").read_text())


@pytest.mark.parametrize("name", ["adasecant", "block_adasecant"])
def test_it_predicts_what_it_did(expected, tmp_path, name):
    classifier, images = load_classifier(tmp_path / name, "latest"), load_digits().images[:80]
    assert "".join(map(str, classifier.predict(images))) == expected[name]["predictions"]
    np.testing.assert_allclose(
        classifier.probabilities(images)[0], expected[name]["first_probabilities"], atol=1e-6
    )


@pytest.mark.parametrize("name", ["adasecant", "block_adasecant"])
def test_it_resumes_with_its_own_optimizer(expected, tmp_path, name):
    out = tmp_path / name
    before = metrics(out)
    run("--out", out, "--resume", "--epochs=3")
    assert metrics(out)[:2] == before
    assert json.loads((out / "settings.json").read_text())["settings"]["optimizer"] == name
    if name == "adasecant":
        assert losses(out)[2] == pytest.approx(expected[name]["next_train_nll"], rel=1e-3)
    else:  # Their rule has been replaced, so the loss goes on falling along another path.
        assert losses(out)[2] < 0.95 * losses(out)[1]


@pytest.mark.parametrize("layout", ["single", "fully-sharded"])
def test_a_stored_anchor_becomes_a_chord(expected, tmp_path, layout):
    folder = tmp_path / "block_adasecant" / "checkpoints"
    model = MaxoutNetwork(64, 10, depth=1, units=4, pieces=2, rngs=nnx.Rngs(0))
    fresh = loop.init_state(model, block_adasecant(), Placement.create(layout))
    state, _ = Checkpoints(folder).restore(2, fresh)
    stored = ocp.StandardCheckpointer().restore(folder / "2" / "opt_state")
    leaves = jax.tree.leaves_with_path(state.opt_state)
    restored = {jax.tree_util.keystr(path, simple=True, separator="."): x for path, x in leaves}
    for path, theta in jax.tree.leaves_with_path(state.params):
        name = jax.tree_util.keystr(path, simple=True, separator=".")
        chord = np.asarray(theta) - np.asarray(stored[f"anchor.{name}"])
        np.testing.assert_array_equal(restored[f"chord.{name}"], chord)
        mean_sq = f"inner_state.mean_sq.{name}"
        np.testing.assert_array_equal(restored[mean_sq], stored[mean_sq])
    assert jax.tree.all(jax.tree.map(lambda x, y: x.sharding == y.sharding, state, fresh))

    shutil.rmtree(folder / "2" / "opt_state")
    shutil.copytree(folder / "1" / "opt_state", folder / "2" / "opt_state")
    with pytest.raises(TrainingError, match="checksum of its opt_state"):
        Checkpoints(folder).restore(2, fresh)


@pytest.mark.parametrize("name", ["survey", "survey_float32"])
def test_it_keeps_its_scaling_and_its_splits(expected, tmp_path, name):
    arrays = survey()
    if name == "survey":  # That release took these rows for pixels, and passed over these keys.
        arrays |= {"val_x": arrays["x_test"], "val_y": arrays["y_test"]}
    else:
        arrays |= {key: (arrays[key] * 1.1).astype(np.float32) for key in ("x_train", "x_test")}
    np.savez(tmp_path / "moved.npz", **arrays)
    run("--out", tmp_path / name, "--resume", "--epochs=2", "--dataset", tmp_path / "moved.npz")
    assert losses(tmp_path / name)[1] == pytest.approx(expected[name]["next_train_nll"], rel=1e-5)
