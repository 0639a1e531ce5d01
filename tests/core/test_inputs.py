"""Every optimizer, on the gradients, dtypes and trees that users bring."""

from functools import partial

import chex
import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

from optax_adasecant import diagnostics, secant_step
from tests.core.support import (
    DEFAULTS,
    assert_finite,
    assert_same_move,
    at,
    draw,
    follow,
    gradients,
    plain_run,
    start,
    stepper,
)


@pytest.mark.parametrize("dtype", [jnp.float32, jnp.float16])
def test_zero_gradients_move_nothing(make, dtype):
    params = start(dtype)
    end, state = follow(make(), params, optax.tree.zeros_like(gradients(params, 50)))
    chex.assert_trees_all_equal(end, params)
    assert_finite(state)


@pytest.mark.parametrize("value", [0, np.nan, np.inf])
def test_one_leaf_does_not_touch_another(make, value):
    grads = gradients(start())
    end, _ = follow(make(), start(), grads | {"b": jnp.full_like(grads["b"], value)})
    assert_same_move(end["w"], plain_run(make)[0]["w"], start()["w"])


@pytest.mark.parametrize(
    ("dtype", "grad_dtype"),
    [(jnp.float16, jnp.float16), (jnp.bfloat16, jnp.float32), (jnp.float32, jnp.bfloat16)],
)
def test_narrow_dtypes(make, dtype, grad_dtype):
    optimizer, params = make(), start(dtype)
    grads = optax.tree.cast(at(gradients(params), 0), grad_dtype)
    first = optimizer.init(params)
    updates, state = jax.jit(optimizer.update)(grads, first, params)
    chex.assert_trees_all_equal_dtypes(updates, grads)
    # Equal types, weak ones included, mean that a jitted step is traced once.
    assert jax.tree.map(jax.typeof, state) == jax.tree.map(jax.typeof, first)
    chex.assert_trees_all_equal_dtypes(state, optimizer.init(start()))
    assert updates["w"].any()


def test_float64_stays_float64_beside_float32(make, float64):
    params = {"narrow": draw((3, 3)), "wide": draw((3, 3), dtype=np.float64)}
    end, state = follow(make(), params, gradients(params))
    chex.assert_trees_all_equal_dtypes(end, params)
    assert diagnostics(state).step_size["wide"].dtype == np.float64
    assert_same_move(end["narrow"], end["wide"], params["wide"], 0.02)


# Around a direction of its own, as Optax's Adam promotes implicitly.
@pytest.mark.parametrize("make", [*DEFAULTS.values(), partial(secant_step, optax.identity())])
def test_strict_promotion(make):
    with jax.numpy_dtype_promotion("strict"), jax.numpy_rank_promotion("raise"):
        params = {"b": jnp.zeros(4, jnp.bfloat16), "w": start()["w"]}
        assert_finite(follow(make(weight_decay=0.1), params, gradients(params)))


@pytest.mark.parametrize("power", [-70, 70])
def test_the_scale_of_the_loss_does_not_matter(make, power):
    end, _ = follow(make(), start(), optax.tree.scale(2.0**power, gradients(start())))
    assert_same_move(end, plain_run(make)[0], start())


def test_a_tiny_element_takes_no_giant_step(make):
    grads = gradients(start())
    end, _ = follow(make(), start(), grads | {"w": grads["w"].at[:, 0, 0].multiply(1e-25)})
    usual = np.abs(plain_run(make)[0]["w"] - start()["w"]).max()
    assert np.abs(end["w"] - start()["w"]).max() < 2 * usual


def test_unusual_leaves_are_left_alone(make):
    trained = {"scalar": jnp.array(1.0), "thin": draw((1, 3, 1)), "conv": draw((2, 2, 3, 2))}
    counter = jnp.array([2**24 + 1])
    params = trained | {
        "none": None,
        "masked": optax.MaskedNode(),
        "empty": jnp.zeros((0, 3)),
        "counter": counter,
    }
    loss = lambda p: sum(jnp.sum(p[name] ** 2) for name in trained)  # noqa: E731
    grads = jax.grad(loss, allow_int=True)(params)
    optimizer = make(weight_decay=0.1)
    end, state = jax.jit(stepper(optimizer))((params, optimizer.init(params)), grads)
    chex.assert_trees_all_equal_shapes_and_dtypes(end, params)
    assert end["counter"] == counter
    assert loss(end) < loss(params)
    assert_finite(state)


@pytest.mark.parametrize("params", [{}, None, {"empty": np.zeros(0, np.float32)}], ids=str)
def test_nothing_to_train(make, params):
    optimizer = make()
    updates, state = optimizer.update(params, optimizer.init(params), params or {})
    assert jax.tree.structure(updates) == jax.tree.structure(params)
    assert_finite(state)


def test_equinox(make):
    model = eqx.nn.MLP(3, 1, 4, 1, key=jax.random.key(0))
    params, optimizer = eqx.filter(model, eqx.is_array), make()
    loss = lambda model: model(jnp.ones(3))[0] ** 2  # noqa: E731
    grads = eqx.filter_grad(loss)(model)
    updates, _ = eqx.filter_jit(optimizer.update)(grads, optimizer.init(params), model)
    assert loss(eqx.apply_updates(model, updates)) < loss(model)


def test_complex_leaves_name_the_way_out(make):
    params = draw(3) + 1j * draw(3, 1)
    with pytest.raises(TypeError, match=r"optax\.contrib\.split_real_and_imaginary"):
        make().init(params)
    split = optax.contrib.split_real_and_imaginary(make())
    assert (abs(follow(split, params, jnp.stack([params] * 4))[0]) < abs(params)).all()


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_a_bad_gradient_shows_and_can_be_skipped(make, value):
    grads = gradients(start())
    bad = jax.tree.map(lambda x: jnp.insert(x, 3, x[3].at[0].set(value), 0), grads)
    assert not np.isfinite(follow(make(), start(), at(bad, slice(4)))[0]["w"]).all()
    end, _ = follow(optax.apply_if_finite(make(), 3), start(), bad)
    assert_same_move(end, plain_run(make)[0], start())


def test_weight_decay_follows_its_mask(make):
    params = {"decayed": draw(3), "kept": draw(3)}
    optimizer = make(weight_decay=0.1, weight_decay_mask=lambda p: {k: k != "kept" for k in p})
    end, _ = follow(optimizer, params, optax.tree.zeros_like(gradients(params)))
    assert (abs(end["decayed"]) < abs(params["decayed"])).all()
    np.testing.assert_array_equal(end["kept"], params["kept"])


@pytest.mark.parametrize(
    "options",
    [{"learning_rate": -1}, {"learning_rate": None}, {"weight_decay": -0.1}, {"stacked_axes": 1}],
    ids=str,
)
def test_a_bad_argument_is_named(make, options):
    with pytest.raises(ValueError, match=next(iter(options))):
        make(**options).init(start())


def test_missing_params_are_named(make):
    optimizer = make(weight_decay=0.1)
    with pytest.raises(ValueError, match="params"):
        optimizer.update(start(), optimizer.init(start()))


@pytest.mark.parametrize("axis", [0, -1])
def test_stacked_layers_are_separate_blocks(make, axis):
    layers = [scale * draw((5, 4), seed) for seed, scale in enumerate((0.01, 0.1, 1))]
    grads = [scale * gradients(layers[0], seed=seed) for seed, scale in enumerate((1e3, 1, 1e-3))]
    apart, apart_state = follow(make(), layers, grads)
    params = {"stack": jnp.stack(layers, axis), "plain": draw(3)}
    stacked_grads = {"stack": jnp.stack(grads, axis or 1), "plain": gradients(draw(3))}
    axes = {"stack": axis, "plain": None}
    end, state = follow(make(stacked_axes=axes), params, stacked_grads)
    assert_same_move(list(jnp.moveaxis(end["stack"], axis, 0)), apart, layers, 0.01)
    found = diagnostics(state, stacked_axes=axes).step_size["stack"]
    np.testing.assert_allclose(found, diagnostics(apart_state).step_size, rtol=1e-2)


def test_a_gradient_of_another_shape_is_refused(make):
    optimizer = make()
    with pytest.raises(AssertionError, match="shapes that init was given"):
        optimizer.update(start() | {"w": draw((1, 4))}, optimizer.init(start()), start())
