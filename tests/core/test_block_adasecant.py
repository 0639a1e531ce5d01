"""Our extension with the elementwise direction, its options, and the wrapper."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

from optax_adasecant import block_adasecant, secant_step
from optax_adasecant._src.blocks import compact
from tests.core.support import assert_same_move, descend, draw, follow, gradients, start


@pytest.mark.parametrize(
    ("options", "size"), [({}, 12), ({"orthogonalize": True}, 12), ({"low_memory": True}, 7)]
)
def test_bytes_of_state_for_each_parameter(options, size):
    state = jax.eval_shape(block_adasecant(**options).init, jnp.ones((30, 50)))
    assert sum(x.dtype.itemsize for x in jax.tree.leaves(state) if x.shape == (30, 50)) == size


def test_low_memory_stays_close_to_the_full_state():
    grads = gradients(start(), 40)
    runs = (follow(block_adasecant(low_memory=low), start(), grads)[0] for low in (True, False))
    assert_same_move(*runs, start(), 0.03)


def test_a_slow_average_does_not_stall_in_bfloat16():
    def step(mean, count):
        mean = mean.astype(jnp.float32)
        return compact.to_bfloat16(mean + 1e-3 * (1.5 - mean), count), None

    mean, _ = jax.lax.scan(step, jnp.ones([], jnp.bfloat16), jnp.arange(1000))
    assert float(mean) == pytest.approx(1.5 - 0.5 * 0.999**1000, abs=0.02)


def test_orthogonalize_evens_out_the_matrices_that_a_mask_picks():
    params = {"picked": draw((6, 6)), "plain": draw((6, 6))}
    optimizer = block_adasecant(orthogonalize={"picked": True, "plain": False})
    grad = jnp.ones((6, 6)) - 2 * jnp.eye(6)[::-1] * (jnp.arange(6) > 0)
    updates, _ = optimizer.update(dict.fromkeys(params, grad), optimizer.init(params), params)
    assert np.linalg.cond(updates["picked"]) < 2 < 4 < np.linalg.cond(updates["plain"])


def test_orthogonalize_reads_an_attention_kernel_as_features_by_heads():
    optimizer, flat = block_adasecant(orthogonalize=True), draw((12, 12)) / 4
    ends = [
        follow(optimizer, flat.reshape(shape), gradients(flat).reshape(-1, *shape))[0].reshape(
            12, 12
        )
        for shape in ((12, 12), (12, 3, 4), (3, 4, 12))
    ]
    assert_same_move(ends[1:], ends[:1] * 2, [flat] * 2)


def test_weights_may_be_loaded_after_init():
    optimizer, grads = block_adasecant(), gradients(start())
    stale = optimizer.init(jax.tree.map(lambda x: x + 100, start()))
    runs = (follow(optimizer, start(), grads, state)[0] for state in (stale, None))
    assert_same_move(*runs, start(), 1e-5)


def test_a_solved_problem_is_not_shaken_loose():
    """As in fine-tuning: with only noise left to follow, steps stay far below the ceiling."""
    best = draw((64, 64)) / 8

    def loss(x, key, _):
        return jnp.sum((x - best + 0.01 * jax.random.normal(key, best.shape)) ** 2)

    assert np.std(descend(block_adasecant(), loss, best, 300)[-1] - best) < 0.02 * np.std(best)


@pytest.mark.parametrize("scale", [1e-5, 1, 1e3])
def test_the_step_size_finds_the_scale_of_the_solution(scale):
    def loss(x, key, _):
        return jnp.sum((x / scale - 1 + 0.3 * jax.random.normal(key, x.shape)) ** 2)

    path = descend(block_adasecant(), loss, jnp.zeros(50), 2000)
    assert np.abs(path[-1] / scale - 1).mean() < 0.1


@pytest.mark.parametrize(
    "direction",
    [
        optax.scale_by_adam(),
        optax.scale_by_lion(),
        optax.contrib.scale_by_muon(weight_dimension_numbers=optax.contrib.MuonDimensionNumbers()),
        optax.identity(),
    ],
    ids=["adam", "lion", "muon", "sgd"],
)
def test_the_wrapper_trains_any_direction(direction):
    truth = draw((12, 6))

    def loss(w, key, _):
        x = jax.random.normal(key, (16, 12)) * jnp.linspace(0.3, 2, 12)
        return jnp.mean((x @ (w - truth)) ** 2)

    path = descend(secant_step(direction), loss, draw((12, 6), 1) / 4, 1500)
    assert np.abs(path[-1] - truth).mean() < 0.02


@pytest.mark.parametrize("factor", [2.0**-20, 2.0**20, -(2.0**-10)])
def test_the_wrapper_ignores_the_scale_and_sign_of_its_direction(factor):
    plain = optax.scale_by_adam()
    directions = optax.chain(plain, optax.scale(factor)), plain
    runs = (follow(secant_step(d), start(), gradients(start()))[0] for d in directions)
    assert_same_move(*runs, start(), 1e-5)


def test_bad_arguments_are_named():
    with pytest.raises(ValueError, match="max_step"):
        block_adasecant(max_step=0)
    with pytest.raises(TypeError, match="direction"):
        secant_step(optax.scale_by_adam)
    with pytest.raises(ValueError, match="params"):
        block_adasecant().update(start(), block_adasecant().init(start()))
