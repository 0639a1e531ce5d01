"""Any Optax direction, brought to the sign and scale that the step size expects."""

from typing import Any, NamedTuple

import jax.numpy as jnp
import optax
from jax import Array

from optax_adasecant._src.blocks.layout import Blocks, Layout, StackedAxes
from optax_adasecant._src.blocks.numerics import blend, blend_rms, growing_weight, ratio

# The mean magnitude of `block_adasecant`'s own direction, for which the rule's bounds are set.
DIRECTION_SIZE = 0.3


class CalibrationState(NamedTuple):
    steps_seen: Array  # each block's updates with a direction that was not zero
    direction_size: Array  # the running size of its direction
    agreement: Array  # the running mean of the sign of ⟨gradient, direction⟩
    direction_state: optax.OptState


def calibrated(
    direction: optax.GradientTransformationExtraArgs, stacked_axes: StackedAxes
) -> optax.GradientTransformationExtraArgs:
    """Brings each block of a direction to the gradient's sign and to `DIRECTION_SIZE`."""

    def init(params: optax.Params) -> CalibrationState:
        zeros = Blocks.of(params, stacked_axes).zeros
        return CalibrationState(zeros(), zeros(), zeros(), direction.init(params))

    def update(
        updates: optax.Updates, state: Any, params: optax.Params | None = None, **extra_args: Any
    ) -> tuple[optax.Updates, CalibrationState]:
        raw, direction_state = direction.update(
            updates, state.direction_state, params, **extra_args
        )
        blocks = Blocks.of(updates, stacked_axes)
        grads, raw = blocks.leaves(updates), blocks.leaves(raw)
        size = blocks.pack(blocks.map(Layout.mean_abs, raw))
        product = blocks.pack(blocks.map(lambda layout, g, u: layout.sum(g * u), grads, raw))
        # Unlike `jnp.sign`, this passes on an infinite gradient that the direction has hidden.
        sign = ratio(product, jnp.abs(product))

        weight = jnp.where(sign == 0, 0, growing_weight(state.steps_seen, 1))
        direction_size = blend_rms(state.direction_size, size, weight)
        agreement = blend(state.agreement, sign, weight)
        factor = ratio(jnp.where(agreement < 0, -DIRECTION_SIZE, DIRECTION_SIZE), direction_size)

        scaled = blocks.treedef.unflatten(map(jnp.multiply, raw, blocks.unpack(factor)))
        seen = state.steps_seen + jnp.abs(sign)
        return scaled, CalibrationState(seen, direction_size, agreement, direction_state)

    return optax.GradientTransformationExtraArgs(init, update)
