"""A run that is told its length."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

from tests.core.support import OPTIMIZERS, assert_same_move, descend, draw, follow, gradients, start

pytestmark = pytest.mark.usefixtures("optimized")


@pytest.fixture(params=["matrix_adasecant", "block_adasecant", "secant_step"])
def make(request):
    return OPTIMIZERS[request.param]


def test_it_ends_lower_and_learns_on_past_the_end(make):
    best = draw((16, 16), 1) / 4

    def loss(x, key, step):
        target = jnp.where(step < 1100, best, -best)
        return jnp.sum((x - target + 0.5 * jax.random.normal(key, x.shape)) ** 2)

    told, untold = (
        descend(make(total_steps=n), loss, draw((16, 16)) / 4, 2000) for n in (1000, None)
    )
    errors = [np.mean((path[999] - best) ** 2) for path in (told, untold)]
    assert errors[0] < errors[1]
    assert np.mean((told[1020] - best) ** 2) < 1.1 * errors[0]
    assert np.mean((told[-1] + best) ** 2) < 0.2 * np.mean(best**2)


def test_it_may_be_injected(make):
    optimizers = optax.inject_hyperparams(make)(total_steps=8), make(total_steps=8)
    assert_same_move(*(follow(o, start(), gradients(start()))[0] for o in optimizers), start())


@pytest.mark.parametrize("value", [0, -5, 0.5, np.inf, np.nan])
def test_a_bad_count_is_named(make, value):
    with pytest.raises(ValueError, match="total_steps"):
        make(total_steps=value)
