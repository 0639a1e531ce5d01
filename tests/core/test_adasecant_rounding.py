"""Parameters held in 16 bits lose no steps."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

from optax_adasecant import adasecant
from optax_adasecant._src.blocks.rounding import without_lost_steps
from tests.core.support import descend, draw, follow

NARROW = [jnp.bfloat16, jnp.float16]


def as_given():
    return without_lost_steps(optax.chain(optax.scale_by_schedule(lambda _: 1)))


@pytest.mark.parametrize("dtype", NARROW)
@pytest.mark.parametrize("share", [-0.02, 0.02, 0.7])
def test_steps_below_the_last_place_add_up(dtype, share):
    params = draw(2000, dtype=dtype).at[:20].set(1)
    steps = round(40 / abs(share))
    step = share * float(jnp.finfo(dtype).eps) / 2 * params.astype(jnp.float32)
    end, _ = follow(as_given(), params, jnp.broadcast_to(step, (steps, 2000)))
    moved = (np.float32(end) - np.float32(params)) / (steps * np.asarray(step))
    assert moved.mean() == pytest.approx(1, abs=0.03)
    assert moved.min() > 0


@pytest.mark.parametrize("dtype", NARROW)
def test_zero_large_and_bad_steps_pass(dtype):
    params = jnp.array([0, 1, 0, 1e-3, 1, 1, np.inf], dtype)
    steps = jnp.array([0, 0, 0.5, -2, np.nan, np.inf, 1], dtype)
    found, _ = as_given().update(steps, as_given().init(params), params)
    np.testing.assert_allclose(np.float32(found), np.float32(steps), rtol=0.01)


def test_bfloat16_weights_train_as_float32_ones_do():
    target = 1 + draw((16, 16), 5) / 16

    def loss(x, key, _):
        return jnp.sum((x - target + 0.3 * jax.random.normal(key, x.shape)) ** 2)

    def error(dtype):
        end = descend(adasecant(), loss, jnp.full(target.shape, 1.25, dtype), 2000)[-1]
        return np.abs(np.float32(end) - target).mean()

    assert error(jnp.bfloat16) < 0.04
    assert error(jnp.float32) < 0.04
