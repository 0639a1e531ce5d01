"""Each safeguard that has no row in the ablation table is needed: without it a trial is ruined."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

from benchmarks.safety import trials
from benchmarks.safety.loop import train
from optax_adasecant import block_adasecant
from optax_adasecant._src.directions.elementwise import Elementwise
from optax_adasecant._src.step_size import rule
from tests.core.support import clusters, draw

pytestmark = pytest.mark.usefixtures("optimized")


def raw_units(rate, height, optimizer):
    spread = np.linspace(1, 2, 10, dtype=np.float32)
    return jax.vmap(lambda x: trials.raw_units(optimizer, rate * x, height * x, 3000))(spread).max()


def drift(optimizer):
    def loss(x, key, _):
        return jnp.sum(x * (jax.random.normal(key, x.shape) + 0.02))

    return abs(train(optimizer, loss, jnp.zeros(32), 100_000).params).max()


def far_optimum(optimizer):
    return train(optimizer, lambda w, *_: jnp.sum((w - 100) ** 2), draw((20, 1)) / 5, 500).losses[
        -1
    ]


def lengthened(optimizer):
    return trials.plain(optax.chain(optimizer, optax.trace(0.9), optax.scale(10)), clusters(), 500)


def changed_data(optimizer):
    return trials.changing_data(optimizer, clusters(), 10_000, 150, 1)


MECHANISMS = {
    "SPIKE": (rule, 1e30, lambda optimizer: trials.bad_row(optimizer, 1e4)),
    "LEAN": (rule, 0, partial(raw_units, 1e3, 1e-4)),
    "CAP": (rule, 1e9, partial(raw_units, 1e-6, 5)),
    "GROWN": (rule, 1e9, drift),
    "SPRINT": (rule, 0, far_optimum),
    "LARGEST_GAIN": (rule, 1, lengthened),
    "RENEWAL": (rule, 0, changed_data),
    "haste": (Elementwise, 0, lambda optimizer: trials.late_rows(optimizer, 10_000, 500, 2)),
}


@pytest.mark.parametrize("constant", MECHANISMS)
def test_a_trial_is_ruined_without_it(constant, monkeypatch):
    owner, neutral, trial = MECHANISMS[constant]
    whole = jax.jit(lambda: trial(block_adasecant()))()
    monkeypatch.setattr(owner, constant, neutral)
    jax.clear_caches()
    without = jax.jit(lambda: trial(block_adasecant()))()
    jax.clear_caches()
    assert np.isfinite(whole)
    assert not without < 1.5 * whole
