"""Subnormal gradients, which a CPU flushes to zero and a GPU does not."""

from functools import partial

import chex
import jax
import numpy as np
import pytest
from jax.extend.core import Literal

from optax_adasecant import adasecant
from tests.core.support import DEFAULTS, assert_finite, draw, start, stepper


def unflushed(jaxpr, consts, args):
    """Evaluates in float32 with subnormal numbers: each operation in float64, then rounded."""
    values = dict(zip([*jaxpr.constvars, *jaxpr.invars], [*consts, *args], strict=True))

    def read(variable):
        x = variable.val if isinstance(variable, Literal) else values[variable]
        return np.asarray(x, variable.aval.dtype)

    for equation in jaxpr.eqns:
        inputs = [read(x) for x in equation.invars]
        if equation.primitive.name == "while":  # the refresh, whose inputs are normalised
            outputs = equation.primitive.bind(*inputs, **equation.params)
        elif inner := equation.params.get("jaxpr", equation.params.get("call_jaxpr")):
            outputs = unflushed(inner.jaxpr, inner.consts, inputs)
        elif equation.primitive.name == "convert_element_type":
            outputs = inputs
        else:
            wide = (x.astype(np.float64) if x.dtype == np.float32 else x for x in inputs)
            outputs = jax.tree.leaves(equation.primitive.bind(*wide, **equation.params))
        values.update(zip(equation.outvars, outputs, strict=True))
    return [read(x) for x in jaxpr.outvars]


@pytest.mark.parametrize("make", [*DEFAULTS.values(), partial(adasecant, norm_decay=0.9)])
def test_subnormal_gradients_on_a_device_that_keeps_them(make, float64):
    optimizer, params = make(), start()["w"]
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
