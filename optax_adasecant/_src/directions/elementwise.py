"""The direction of `block_adasecant`: brief momentum over a long-lived gradient size."""

import dataclasses
import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array

from optax_adasecant._src.blocks import compact
from optax_adasecant._src.blocks.batches import Batches
from optax_adasecant._src.blocks.numerics import GUARD, blend, growing_weight, root
from optax_adasecant._src.blocks.ordering import Queue, after
from optax_adasecant._src.directions.interface import Formula, Inputs

MOMENTUM_WEIGHT = 1 / 3
SQUARE_GROWTH = 4


class MomentsState(NamedTuple):
    steps: Array  # not `count`, so that `optax.tree.get(state, "count")` finds only one
    mean: optax.Updates  # m; with `low_memory`, m/√v in 8 bits
    mean_sq: optax.Updates  # v; with `low_memory`, in bfloat16


def normalized(mean: Array, mean_sq: Array) -> Array:
    """u = m/√v."""
    return mean / (root(mean_sq) + GUARD)


@dataclasses.dataclass(frozen=True)
class Elementwise:
    """A `Direction` like Adam's."""

    low_memory: bool = False

    def init(self, batches: Batches, params: Any) -> MomentsState:
        dtypes = (jnp.int8, jnp.bfloat16) if self.low_memory else (None, None)
        mean, mean_sq = (optax.tree.zeros_like(params, dtype) for dtype in dtypes)
        return MomentsState(jnp.zeros([], jnp.int32), mean, mean_sq)

    def update(
        self, batches: Batches, state: MomentsState, inputs: Inputs
    ) -> tuple[list[Formula], MomentsState]:
        momentum = self.momentum_weights(batches, inputs.params)
        weights = batches.deal(momentum, growing_weight(inputs.ages, SQUARE_GROWTH))
        advance = functools.partial(_advance_compact, state.steps) if self.low_memory else _advance
        queue, rows = Queue(), []
        for grad, *old, own in zip(
            inputs.grads, inputs.recalled, batches.join(state.mean_sq), weights, strict=True
        ):
            if self.low_memory:  # whose wide temporaries are then shared by all leaves
                own = [queue.wait(grad, weight) for weight in own]
            rows.append(advance(grad, *old, own))
            queue.done(rows[-1][-1])
        directions, *moments = zip(*rows, strict=True)
        steps = jnp.asarray(optax.safe_increment(state.steps))
        return list(directions), MomentsState(
            steps, *(batches.split(x, state.mean) for x in moments)
        )

    def momentum_weights(self, batches: Batches, params: Any) -> Array:
        return batches.zeros() + MOMENTUM_WEIGHT

    def recall(self, state: MomentsState) -> Any:
        return state.mean


@jax.jit  # traced once for each shape
def _advance(
    grad: Array, mean: Array, mean_sq: Array, weights: list[Array]
) -> tuple[Formula, Array, Array]:
    mean, mean_sq = blend(mean, grad, weights[0]), blend(mean_sq, grad**2, weights[1])
    return Formula(normalized, mean, mean_sq), mean, mean_sq


@jax.jit
def _advance_compact(
    step: Array, grad: Array, units: Array, narrow_sq: Array, weights: list[Array]
) -> tuple[Formula, Array, Array]:
    """`_advance` on narrow storage. The direction is read back from it, to need no wide copy."""
    mean_sq = narrow_sq.astype(grad.dtype)
    u = _advance(grad, _widened(units, grad) * (root(mean_sq) + GUARD), mean_sq, weights)[0]()
    # Worked out a second time, or XLA would store it wide for both loops to read.
    *_, mean_sq = _advance(grad, grad, after(u, mean_sq), weights)
    units = compact.to_byte(u, step)
    narrow_sq = compact.to_bfloat16(after(units.astype(grad.dtype), mean_sq), step)
    return Formula(_widened, units, jnp.zeros([], grad.dtype)), units, narrow_sq


def _widened(units: Array, like: Array) -> Array:
    return compact.from_byte(units, like.dtype)
