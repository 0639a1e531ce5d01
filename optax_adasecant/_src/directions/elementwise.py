"""The direction of `block_adasecant`: each element's gradient over its running size."""

import dataclasses
from typing import Any, NamedTuple

import jax.numpy as jnp
import optax
from jax import Array

from optax_adasecant._src.blocks import compact
from optax_adasecant._src.blocks.numerics import GUARD, blend, root, weight_of
from optax_adasecant._src.blocks.stacks import Blocks
from optax_adasecant._src.directions.interface import Direction, Inputs

FIRST_WEIGHT, LAST_WEIGHT = 0.68, 0.25


def momentum_weight(age: Array) -> Array:
    """Momentum lengthens with age: short suits a young deep net, and long damps a precise fit."""
    return LAST_WEIGHT + (FIRST_WEIGHT - LAST_WEIGHT) / (1 + age / 100)


def advance(grad: Array, mean: Array, mean_sq: Array, weights: Any) -> tuple[Array, Array]:
    mean_sq = blend(mean_sq, grad**2, weights[1])
    return blend(mean, grad / (root(mean_sq) + GUARD), weights[0]), mean_sq


def advance_compact(grad: Array, units: Array, narrow: Array, weights: Any, steps: Array) -> Any:
    """`advance` on narrow storage. Its mean is read back from there, to need no wide copy."""
    mean, mean_sq = compact.from_byte(units, grad.dtype), narrow.astype(grad.dtype)
    mean, mean_sq = advance(grad, mean, mean_sq, weights)
    units = compact.to_byte(mean, steps)
    return compact.from_byte(units, grad.dtype), (units, compact.to_bfloat16(mean_sq, steps))


class MomentsState(NamedTuple):
    steps: Array  # not `count`, so that `optax.tree.get(state, "count")` finds only one
    mean: optax.Updates  # m; with `low_memory`, in 8 bits
    mean_sq: optax.Updates  # v; with `low_memory`, in bfloat16


@dataclasses.dataclass(frozen=True)
class Elementwise(Direction):
    low_memory: bool

    def init(self, blocks: Blocks, params: Any) -> MomentsState:
        dtypes = (jnp.int8, jnp.bfloat16) if self.low_memory else (None, None)
        mean, mean_sq = (optax.tree.zeros_like(params, dtype) for dtype in dtypes)
        return MomentsState(jnp.zeros([], jnp.int32), mean, mean_sq)

    def update(self, blocks: Blocks, state: Any, inputs: Inputs, **_: Any) -> Any:
        weights = momentum_weight(inputs.age), weight_of(1 + inputs.age / 8)
        arguments = inputs.grads, inputs.last, blocks.join(state.mean_sq), weights
        steps = jnp.asarray(optax.safe_increment(state.steps))
        if self.low_memory:
            means, moments = blocks.map(advance_compact, *arguments, steps)
        else:
            means, _ = moments = blocks.map(advance, *arguments)
        return means, MomentsState(steps, *map(blocks.split, moments))
