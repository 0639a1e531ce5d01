"""The published rule when a block's gradient vanishes."""

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.extend.core import Literal

from optax_adasecant import adasecant
from tests.core.support import assert_finite, at, draw, gradients, start, stepper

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


def unflushed(jaxpr, consts, args):
    """Evaluates in float32 with subnormal numbers: each operation in float64, then rounded."""
    values = dict(zip([*jaxpr.constvars, *jaxpr.invars], [*consts, *args], strict=True))

    def read(variable):
        x = variable.val if isinstance(variable, Literal) else values[variable]
        return np.asarray(x, variable.aval.dtype)

    for equation in jaxpr.eqns:
        inputs = [read(x) for x in equation.invars]
        if inner := equation.params.get("jaxpr", equation.params.get("call_jaxpr")):
            outputs = unflushed(inner.jaxpr, inner.consts, inputs)
        elif equation.primitive.name == "convert_element_type":
            outputs = inputs
        else:
            wide = (x.astype(np.float64) if x.dtype == np.float32 else x for x in inputs)
            outputs = jax.tree.leaves(equation.primitive.bind(*wide, **equation.params))
        values.update(zip(equation.outvars, outputs, strict=True))
    return [read(x) for x in jaxpr.outvars]


@pytest.mark.parametrize("options", [{}, {"norm_decay": 0.9}], ids=str)
def test_subnormal_gradients_on_a_device_that_keeps_them(options, float64):
    optimizer, params = adasecant(**options), start()["w"]
    carry = params, optimizer.init(params)
    traced, tree = jax.make_jaxpr(stepper(optimizer))(carry, params), jax.tree.structure(carry)

    def step(carry, size):
        grad = np.float32(size * np.asarray(draw(params.shape), np.float64))
        assert grad.any()
        inputs = jax.tree.leaves((carry, grad))
        return tree.unflatten(unflushed(traced.jaxpr, traced.consts, inputs))

    chex.assert_trees_all_equal(step(carry, 1e-42)[0], params)
    for size in 1e-44, 3e-39, 3e-38, 1e-42, 1:
        carry = step(carry, size)
        assert_finite(carry)
    assert (carry[0] != params).all()
