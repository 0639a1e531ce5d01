"""Options, wrappers, dtypes and trees, drawn together."""

import chex
import jax
import jax.numpy as jnp
import optax
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from tests.core.support import OPTIMIZERS, assert_finite, assert_same_move, draw, follow, gradients

STEPS = 6
STATIC = "stacked_axes", "weight_decay_mask"
WRAPPERS = {
    "inject": lambda make, options: optax.inject_hyperparams(make, STATIC)(**options),
    "finite": lambda o: optax.apply_if_finite(o, 2),
    "masked": lambda o: optax.masked(o, lambda p: jax.tree.map(lambda _: True, p)),
    "partition": lambda o: optax.partition(dict.fromkeys("ab", o), {"stack": "a", "rest": "b"}),
    "clipped": lambda o: optax.chain(optax.clip(1e3), o),
}
DTYPES = st.sampled_from([jnp.float32, jnp.bfloat16])
LEAF = st.tuples(st.lists(st.integers(2, 5), min_size=1, max_size=3).map(tuple), DTYPES, DTYPES)
OPTIONS = st.fixed_dictionaries(
    {"stacked_axes": st.sampled_from([0, {"stack": -1, "rest": None}, lambda _: 0, None])},
    optional={
        "learning_rate": st.sampled_from([0.5, optax.linear_schedule(1, 0.5, 4)]),
        "weight_decay": st.just(2.0**-10),
        "weight_decay_mask": st.just(lambda p: jax.tree.map(lambda x: x.ndim > 1, p)),
    },
)


@pytest.mark.parametrize("name", OPTIMIZERS)
@settings(max_examples=2)
@given(OPTIONS, st.lists(st.sampled_from(list(WRAPPERS)), unique=True, min_size=1), LEAF, LEAF)
@example(
    {"stacked_axes": 0, "weight_decay": 2.0**-10},
    ["inject", "partition", "finite"],
    ((3, 4, 2), jnp.float32, jnp.bfloat16),
    ((3, 5), jnp.bfloat16, jnp.float32),
)
def test_wrappers_change_nothing_whatever_else_is_set(name, options, wrappers, first, second):
    make, leaves = OPTIMIZERS[name], {"stack": first, "rest": second}
    # Small weights, so that bfloat16 resolves their steps.
    params = {
        k: (draw(shape) * (dtype == jnp.float32)).astype(dtype)
        for k, (shape, dtype, _) in leaves.items()
    }
    grads = {k: gradients(params[k], STEPS).astype(leaves[k][2]) for k in leaves}
    optimizer = WRAPPERS["inject"](make, options) if "inject" in wrappers else make(**options)
    for wrapper in (x for x in wrappers if x != "inject"):
        optimizer = WRAPPERS[wrapper](optimizer)
    end, state = follow(optimizer, params, grads)
    assert_finite(state)
    chex.assert_trees_all_equal_dtypes(end, params)
    assert_same_move(end, follow(make(**options), params, grads)[0], params, 0.05)
