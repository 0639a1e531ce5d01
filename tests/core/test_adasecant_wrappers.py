"""Mixed dtypes and exact curvature inside Optax's wrappers."""

import chex
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

from optax_adasecant import adasecant
from tests.core.support import assert_same_move, draw, follow, gradients, start

DTYPES = {
    "master": (jnp.float32, jnp.bfloat16),
    "narrow": (jnp.bfloat16, jnp.float32),
    "half": (jnp.float16, jnp.float16),
}


def test_apply_if_finite_with_mixed_dtypes(make):
    params = {name: draw((6, 4), dtype=dtype) / 64 for name, (dtype, _) in DTYPES.items()}
    grads = {name: gradients(params[name], 20).astype(dtype) for name, (_, dtype) in DTYPES.items()}
    bad = jax.tree.map(lambda x: jnp.insert(x, 3, np.nan, 0), grads)
    end, state = follow(optax.apply_if_finite(make(), 3), params, bad)
    assert state.total_notfinite == 1
    chex.assert_trees_all_equal_dtypes(end, params)
    assert_same_move(end, follow(make(), params, grads)[0], params)


def loss(params):
    return jnp.sum(jnp.tanh(draw((5, 8), 2) @ params["w"] + params["rest"]["b"]) ** 2)


ONLY_W = {
    "partition": lambda o: optax.partition(
        {"ours": o, "other": optax.set_to_zero()}, {"w": "ours", "rest": "other"}
    ),
    "masked": lambda o: optax.chain(
        optax.masked(o, {"w": True, "rest": False}),
        optax.masked(optax.set_to_zero(), {"w": False, "rest": True}),
    ),
}


def run(optimizer, loss, params):
    def step(carry, _):
        params, state = carry
        grads = jax.grad(loss)(params)
        updates, state = optimizer.update(grads, state, params, obj_fn=loss, all_params=params)
        return (optax.apply_updates(params, updates), state), None

    return jax.lax.scan(step, (params, optimizer.init(params)), length=6)[0][0]


@pytest.mark.parametrize("wrapper", ONLY_W)
def test_exact_curvature_of_some_leaves_holds_the_others_still(wrapper):
    params = {"w": start()["w"], "rest": {"b": draw(4)}}
    optimizer = ONLY_W[wrapper](adasecant(exact_curvature=True))
    alone = run(adasecant(exact_curvature=True), lambda w: loss(params | {"w": w}), params["w"])
    assert_same_move(run(optimizer, loss, params)["w"], alone, params["w"])

    with pytest.raises(ValueError, match="all_params=params"):
        optimizer.update(params, optimizer.init(params), params, obj_fn=loss)
