"""Every optimizer under Flax, where it must do what it does on a bare pytree."""

import jax
import numpy as np
import pytest
from jax.sharding import AxisType, PartitionSpec

from optax_adasecant import diagnostics
from tests.core.support import STEPS, assert_same_move, at, follow, gradients, plain_run, start

nnx = pytest.importorskip("flax.nnx")
train_state = pytest.importorskip("flax.training.train_state")


class Model(nnx.Module):
    def __init__(self, **metadata):
        self.b, self.w = nnx.Param(start()["b"]), nnx.Param(start()["w"], **metadata)


def train(model, optimizer):
    @nnx.jit
    def step(model, optimizer, grad):
        optimizer.update(
            model, nnx.grad(lambda m: (m.b * grad["b"]).sum() + (m.w * grad["w"]).sum())(model)
        )

    for index in range(STEPS):
        step(model, optimizer, at(gradients(start()), index))
    return {"b": model.b[...], "w": model.w[...]}


def test_nnx_optimizer(make):
    model = Model()
    optimizer = nnx.Optimizer(model, make(), wrt=nnx.Param)
    assert_same_move(train(model, optimizer), plain_run(make)[0], start())
    found = jax.tree.leaves(diagnostics(optimizer.opt_state))
    np.testing.assert_allclose(found, jax.tree.leaves(diagnostics(plain_run(make)[1])), 1e-3)


def test_a_plain_dictionary_names_the_stacked_axes_of_a_module(make):
    model, optimizer = Model(), make(stacked_axes={"w": 0, "b": None})
    end = train(model, nnx.Optimizer(model, optimizer, wrt=nnx.Param))
    assert_same_move(end, follow(optimizer, start(), gradients(start()))[0], start())


def test_nnx_sharding_metadata(make):
    with jax.set_mesh(jax.make_mesh((4,), ("x",), (AxisType.Auto,), devices=jax.devices("cpu"))):
        model = Model(out_sharding=("x", None))
        optimizer = nnx.Optimizer(model, make(), wrt=nnx.Param)
        state = nnx.state(optimizer)
        specs = nnx.get_partition_spec(state)
        nnx.update(optimizer, jax.lax.with_sharding_constraint(state, specs))
        assert PartitionSpec("x", None) in jax.tree.leaves(specs)
        end = train(model, optimizer)
    assert_same_move(end, plain_run(make)[0], start(), 0.01)


def test_linen_train_state(make):
    state = train_state.TrainState.create(apply_fn=None, params=start(), tx=make())
    step = jax.jit(lambda state, grads: state.apply_gradients(grads=grads))
    for index in range(STEPS):
        state = step(state, at(gradients(start()), index))
    assert_same_move(state.params, plain_run(make)[0], start())
