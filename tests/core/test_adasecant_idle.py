"""The published rule when a block's gradient vanishes."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from optax_adasecant import adasecant
from tests.core.support import at, draw, gradients

OPTIONS = [{}, {"norm_decay": 0.9, "exact_curvature": True}, {"block_normalization": False}]


@pytest.mark.parametrize("options", OPTIONS, ids=str)
@pytest.mark.parametrize("pause", [0, 30], ids=["at the start", "mid-run"])
def test_a_pause_moves_nothing_and_leaves_no_trace(options, pause):
    optimizer = adasecant(stacked_axes={"leaf": None, "stack": 0}, **options)
    params = {"leaf": draw(5), "stack": draw((2, 5))}
    grads = gradients(params, 90)
    idle = (np.arange(90) >= pause) & (np.arange(90) < pause + 40)
    grads = {"leaf": grads["leaf"].at[idle].set(0), "stack": grads["stack"].at[idle, 0].set(0)}

    def step(state, grads):
        curved = lambda p: sum(jnp.sum(x**2) for x in p.values())  # noqa: E731
        updates, state = optimizer.update(grads, state, params, obj_fn=curved)
        return state, updates

    run = jax.jit(lambda grads: jax.lax.scan(step, optimizer.init(params), grads)[1])
    steps, unbroken = run(grads), run(at(grads, np.argsort(idle, stable=True)))

    assert steps["stack"][idle, 1].any(axis=-1).all()
    for name, block in ("leaf", ...), ("stack", 0):
        assert not steps[name][idle, block].any()
        # The running norm's bias correction goes by the count of all updates.
        if "norm_decay" not in options:
            np.testing.assert_array_equal(steps[name][~idle, block], unbroken[name][:50, block])
        assert abs(steps[name][~idle, block]).max() < 2 * abs(unbroken[name][:, block]).max()
