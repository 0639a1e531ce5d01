"""The optional C++ kernels compute what the library does."""

import shutil

import chex
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

from benchmarks.paper import fused, native, sparse
from optax_adasecant import adasecant
from optax_adasecant.training.errors import TrainingError

needs_compiler = pytest.mark.skipif(
    not shutil.which("c++") or jax.default_backend() != "cpu", reason="needs a C++ compiler, on CPU"
)


@needs_compiler
def test_sparse_product_and_its_gradients_equal_the_dense_ones():
    random = np.random.default_rng(0)
    # Several tiles, strips of every width, and a row of zeros.
    inputs, kernel, signal = (
        random.standard_normal(shape, np.float32) for shape in ((7, 300), (300, 117), (7, 117))
    )
    inputs *= random.random(inputs.shape) < 0.2
    inputs[3] = 0
    product, backward = jax.vjp(sparse.product, inputs, kernel)
    expected = (inputs @ kernel, signal @ kernel.T, inputs.T @ signal)
    chex.assert_trees_all_close((product, *backward(signal)), expected, atol=1e-4)


@needs_compiler
def test_fused_rule_follows_the_library_step_by_step():
    knobs = {"eps": 1e-7, "variance_reduction_start": 10}
    library, kernel = (jax.jit(make(**knobs).update) for make in (adasecant, fused.adasecant))
    random = np.random.default_rng(0)
    drift = random.standard_normal(37, np.float32)
    state = adasecant().init({"w": drift})
    for step in range(200):
        scale = 0 if step == 50 else 10.0 ** random.integers(-20, 4)
        grads = {"w": scale * (drift + random.standard_normal(37, np.float32))}
        steps, got = kernel(grads, state)
        expected_steps, state = library(grads, state)
        pairs = [(steps, expected_steps)]
        pairs += [(optax.tree.get(got, name), optax.tree.get(state, name)) for name in fused.FIELDS]
        for ours, theirs in pairs:
            ours, theirs = np.asarray(ours["w"]), np.asarray(theirs["w"])
            np.testing.assert_allclose(ours, theirs, atol=1e-5 * np.abs(theirs).max())
        assert got[0].count == state[0].count
    assert jnp.max(state[0].statistics.adagrad_sum["w"]) > 1  # Adagrad's threshold was crossed.


def test_a_missing_compiler_is_explained(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(TrainingError, match=r"--sparse (needs a C|is for CPUs)"):
        native.load.__wrapped__("sparse")
