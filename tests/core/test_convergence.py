"""With its defaults, every optimizer reaches a minimum and stays there."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

from tests.core.support import descend, draw

TARGET = draw((4, 3), 5) / 2


def noisy_bowl(x, key, _):
    return jnp.sum((x - TARGET + 0.3 * jax.random.normal(key, x.shape)) ** 2)


def error(path):
    return np.abs(np.asarray(path, np.float32) - TARGET).mean((-2, -1))


def test_parabola(make):
    best = jnp.array([1.0, -1.0, 1.0])
    path = descend(make(), lambda x, *_: jnp.sum((x - best) ** 2), jnp.array([-1.0, 10, 1]), 30_000)
    np.testing.assert_allclose(path[-1], best, atol=3e-2)


def test_rosenbrock(make):
    def loss(x, *_):
        return (1 - x[0]) ** 2 + 100 * (x[1] - x[0] ** 2) ** 2

    np.testing.assert_allclose(descend(make(), loss, jnp.zeros(2), 30_000)[-1], 1, atol=3e-2)


def test_after_an_idle_start(make):
    def loss(x, key, step):
        return (step >= 5000) * noisy_bowl(x, key, step)

    path = descend(make(), loss, draw((4, 3)) / 4, 9000)
    np.testing.assert_array_equal(path[4999], draw((4, 3)) / 4)
    assert error(path[-1]) < 0.05
    assert error(path).max() <= 1.05 * error(path[0])


def test_after_a_frozen_start_and_a_warm_up(make):
    warm_up = optax.linear_schedule(0, 1, 1000, transition_begin=1000)
    path = descend(make(warm_up), noisy_bowl, draw((4, 3)) / 4, 60_000)
    assert error(path[-1]) < 0.05
    assert error(path).max() <= 1.05 * error(path[0])


@pytest.mark.parametrize("multiplier", [0.3, 3])
def test_with_a_multiplier(make, multiplier):
    assert error(descend(make(multiplier), noisy_bowl, draw((4, 3)) / 4, 60_000)[-1]) < 0.06


def test_stays_converged_in_a_very_long_noisy_run(make):
    assert error(descend(make(), noisy_bowl, draw((4, 3)) / 4, 200_000)[10_000:]).max() < 0.08
