"""Any Optax direction, brought to the sign and scale that the step size expects."""

import dataclasses
from typing import Any, NamedTuple

import jax.numpy as jnp
import optax
from jax import Array

from optax_adasecant._src.blocks.batches import Batches
from optax_adasecant._src.blocks.layout import Layout
from optax_adasecant._src.blocks.numerics import blend, blend_rms, growing_weight, ratio
from optax_adasecant._src.directions.interface import Formula, Inputs, ready

# Well below our own directions' size, as most others have a far longer momentum.
DIRECTION_SIZE = 0.1


class CalibrationState(NamedTuple):
    steps_seen: Array  # each block's updates with a direction that was not zero
    direction_size: Array  # the running size of its direction
    agreement: Array  # the running mean of the sign of ⟨gradient, direction⟩
    direction_state: optax.OptState
    last_direction: optax.Updates  # in bfloat16, as only a sum over it is needed


def size_where_it_counts(layout: Layout, grad: Array, u: Array) -> Array:
    """The mean of |u|, weighted by |g|, or dead units and idle rows would inflate the others."""
    return ratio(layout.sum(jnp.abs(grad * u)), layout.sum(jnp.abs(grad)))


@dataclasses.dataclass(frozen=True)
class Calibrated:
    """A `Direction` from a transformation of any scale and sign."""

    inner: optax.GradientTransformationExtraArgs

    def init(self, batches: Batches, params: Any) -> CalibrationState:
        last = optax.tree.zeros_like(params, jnp.bfloat16)
        zeros = batches.zeros(), batches.zeros(), batches.zeros()
        return CalibrationState(*zeros, self.inner.init(params), last)

    def update(
        self, batches: Batches, state: CalibrationState, inputs: Inputs
    ) -> tuple[list[Formula], CalibrationState]:
        grads = batches.split(inputs.grads, inputs.params)
        tree, direction_state = self.inner.update(
            grads, state.direction_state, inputs.params, **inputs.extra_args
        )
        raw = batches.join(optax.tree.cast_like(tree, grads))
        size = batches.pack(batches.map(size_where_it_counts, inputs.grads, raw))
        product = batches.pack(
            batches.map(lambda layout, g, u: layout.sum(g * u), inputs.grads, raw)
        )
        # Unlike `jnp.sign`, this passes on an infinite gradient that the direction has hidden.
        sign = ratio(product, jnp.abs(product))

        weight = growing_weight(jnp.minimum(state.steps_seen, inputs.ages), 1)
        direction_size = blend_rms(state.direction_size, size, jnp.where(sign == 0, 0, weight))
        weight = jnp.where(sign == 0, 0, growing_weight(state.steps_seen, 1))
        agreement = blend(state.agreement, sign, weight)
        factor = ratio(jnp.where(agreement < 0, -DIRECTION_SIZE, DIRECTION_SIZE), direction_size)

        scaled = [x * own for x, (own,) in zip(raw, batches.deal(factor), strict=True)]
        last = batches.split([x.astype(jnp.bfloat16) for x in scaled], grads)
        seen = state.steps_seen + jnp.abs(sign)
        return list(map(ready, scaled)), CalibrationState(
            seen, direction_size, agreement, direction_state, last
        )

    def recall(self, state: CalibrationState) -> Any:
        return state.last_direction
