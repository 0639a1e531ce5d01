"""The other ways in which users call an optimizer. Each returns a function to time."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import optax
from flax import nnx

from benchmarks.quality.models import Transformer
from benchmarks.speed import cases
from benchmarks.speed.timing import Step

Optimizer = optax.GradientTransformation
Call = Callable[[], Any]


def _layers() -> cases.Case:
    return cases.bare_update([(128, 384), (128, 128), (128, 512), (512, 128), (128,), (512,)] * 2)


def init(optimizer: Optimizer) -> Call:
    params = _layers().params
    return lambda: optimizer.init(params)


def eager_update(optimizer: Optimizer) -> Call:
    case = _layers()
    state = Step.settled(optimizer.init(case.params))
    return lambda: optimizer.update(case.inputs[0], state, case.params)


def nnx_optimizer(optimizer: Optimizer) -> Call:
    model = Transformer(128, 2, 32, nnx.Rngs(0))
    wrapped = nnx.Optimizer(model, optimizer, wrt=nnx.Param)
    grads = jax.tree.map(jnp.sin, nnx.state(model, nnx.Param))
    step = nnx.jit(lambda model, wrapped: wrapped.update(model, grads))
    return lambda: (step(model, wrapped), nnx.state(model))


def ensemble(optimizer: Optimizer) -> Call:
    mapped = Optimizer(jax.vmap(optimizer.init), jax.vmap(optimizer.update))
    return Step(cases.bare_update([(16, 64, 64), (16, 64)]), mapped).run


def embedding(optimizer: Optimizer) -> Call:
    return Step(cases.bare_update([(250_000, 32)]), optimizer).run


def bfloat16(optimizer: Optimizer) -> Call:
    case = _layers()
    params, inputs = jax.tree.map(jnp.bfloat16, (case.params, case.inputs))
    return Step(case._replace(params=params, inputs=inputs), optimizer).run


INTERFACES: dict[str, Callable[[Optimizer], Call]] = {
    "`init`": init,
    "Un-jitted `update`": eager_update,
    "`nnx.Optimizer`": nnx_optimizer,
    "`vmap` over 16 models": ensemble,
    "250,000-row embedding": embedding,
    "bfloat16 parameters": bfloat16,
}
