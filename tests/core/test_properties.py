"""Properties that hold for random trees, shapes, dtypes and gradient scales."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.core.support import OPTIMIZERS, assert_finite, draw, stepper

LEAVES = st.lists(
    st.tuples(
        st.lists(st.integers(1, 4), max_size=3).map(tuple),
        st.sampled_from([jnp.float32, jnp.bfloat16, jnp.float16]),
        st.sampled_from([0, 1e-4, 1, 100]),
    ),
    min_size=2,
    max_size=3,
)
POWERS = st.lists(st.integers(-160, 130), min_size=20, max_size=20)


def finite_gradient(like, power, random):
    spread = 2.0 ** random.integers(-40, 1, like.shape)
    values = random.normal(size=like.shape) * np.where(random.random() < 0.5, 1, spread)
    limit = float(jnp.finfo(like.dtype).max)
    return jnp.asarray(np.clip(values * 2.0**power, -limit, limit), like.dtype)


@pytest.mark.parametrize("name", OPTIMIZERS)
@settings(max_examples=3)
@given(LEAVES, st.lists(POWERS, min_size=8, max_size=8))
def test_finite_gradients_stay_finite_whatever_the_names_and_order(name, leaves, runs):
    optimizer, random = OPTIMIZERS[name](), np.random.default_rng(0)
    step = jax.jit(stepper(optimizer))
    params = [size * draw(shape, dtype=dtype) for shape, dtype, size in leaves]

    def renamed(tree):
        return {"head": tree[-1], "tail": {str(9 - i): (x,) for i, x in enumerate(tree[:-1])}}

    for powers in [*runs, [130] * 20, [130, -120] * 10]:
        one, other = ((p, optimizer.init(p)) for p in (params, renamed(params)))
        for power in powers:
            grads = [finite_gradient(x, power, random) for x in params]
            one, other = step(one, grads), step(other, renamed(grads))
        assert_finite(one)
        for a, b in zip(*map(jax.tree.leaves, (renamed(one[0]), other[0])), strict=True):
            np.testing.assert_allclose(np.float32(a), np.float32(b), rtol=1e-4, atol=1e-9)
