import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx

from optax_adasecant.maxout import MaxoutNetwork, cap_columns, drop

KEY = jax.random.key(0)
INPUTS = np.random.default_rng(0).random((5, 6), np.float32)


def network(**options):
    return MaxoutNetwork(6, 3, **{"units": 4, "pieces": 3} | options, rngs=nnx.Rngs(0))


def test_defaults_are_the_papers_network():
    model = MaxoutNetwork(784, 10, rngs=nnx.Rngs(0))
    kernels = [layer.kernel[...] for layer in (*model.hidden, model.output)]
    assert [kernel.shape for kernel in kernels] == [(784, 1200), (240, 1200), (240, 10)]
    assert np.std(kernels[0]) == pytest.approx(0.05, rel=0.01)
    assert (model.input_dropout, model.hidden_dropout, model.max_column_norm) == (0.2, 0.5, 1.9365)


def test_logits_match_numpy():
    model, x = network(), INPUTS
    for layer in model.hidden:
        x = (x @ layer.kernel[...] + layer.bias[...]).reshape(5, 3, 4).max(axis=1)
    np.testing.assert_allclose(model(INPUTS), x @ model.output.kernel[...], atol=1e-7)


def test_dropout_hits_elements_independently_at_its_rate():
    dropped = np.asarray(drop(jnp.ones((20_000, 7)), 0.2, KEY) == 0)
    np.testing.assert_allclose(dropped.mean(axis=0), 0.2, atol=0.01)
    np.testing.assert_allclose(np.corrcoef(dropped.T), np.eye(7), atol=0.03)


@pytest.mark.parametrize(("rescale_inputs", "expected"), [(False, 0.8), (True, 1.0)])
def test_mean_output_under_dropout(rescale_inputs, expected):
    linear = network(pieces=1, depth=1, rescale_inputs=rescale_inputs)
    mean = linear(np.tile(INPUTS[0], (100_000, 1)), KEY).mean(axis=0)
    np.testing.assert_allclose(mean, expected * linear(INPUTS[0]), atol=1.5e-4)


def test_cap_shrinks_only_long_columns():
    kernel = jnp.array([[3.0, 0.3, 0.0], [4.0, 0.4, 0.0]])
    np.testing.assert_allclose(cap_columns(kernel, 1.0), [[0.6, 0.3, 0], [0.8, 0.4, 0]], rtol=1e-6)


def test_bfloat16_changes_only_the_arithmetic():
    model = network(dtype=jnp.bfloat16)
    assert {leaf.dtype for leaf in jax.tree.leaves(nnx.state(model))} == {np.dtype("float32")}
    assert model(INPUTS).dtype == jnp.float32
    assert 0 < np.abs(model(INPUTS) - network()(INPUTS)).max() < 1e-4


@pytest.mark.parametrize(
    ("name", "value"), [("depth", 0), ("hidden_dropout", 1.0), ("max_column_norm", float("nan"))]
)
def test_bad_arguments_are_named(name, value):
    with pytest.raises(ValueError, match=name):
        network(**{name: value})
