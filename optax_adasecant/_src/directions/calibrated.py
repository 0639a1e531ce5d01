"""Any Optax direction, brought to the sign and scale that the step size expects."""

import dataclasses
from typing import Any, NamedTuple

import jax.numpy as jnp
import optax
from jax import Array

from optax_adasecant._src.blocks.numerics import blend, blend_rms, ratio, weight_of
from optax_adasecant._src.blocks.stacks import Blocks
from optax_adasecant._src.directions.interface import Direction, Inputs

# Below our own directions' size, as most others have a far longer momentum.
DIRECTION_SIZE = 0.125


def calibrate(grad: Array, u: Array, last: Array, age: Array, *old: Array) -> Any:
    """The direction, rescaled, and the first three fields of the state."""
    seen, size, agreement = old
    product = jnp.sum(grad * u)
    # Unlike `jnp.sign`, this passes on an infinite gradient that the direction has hidden.
    sign = ratio(product, jnp.abs(product))
    # Weighted by |g|, or dead units and idle rows would inflate the others' steps.
    sample = ratio(jnp.abs(grad * u).sum(), jnp.abs(grad).sum())
    size = blend_rms(size, sample, jnp.abs(sign) * weight_of(1 + jnp.minimum(seen, age)))
    agreement = blend(agreement, sign, jnp.abs(sign) * weight_of(1 + seen))
    factor = ratio(jnp.where(agreement < 0, -DIRECTION_SIZE, DIRECTION_SIZE), size)
    # A direction that mixes elements would move those that have never had a gradient.
    u = jnp.where((grad == 0) & (last == 0), 0, factor * u)
    return u, seen + jnp.abs(sign), size, agreement


class CalibrationState(NamedTuple):
    steps_seen: Array  # each block's updates with a direction that was not zero
    direction_size: Array  # the running size of its direction
    agreement: Array  # the running mean of the sign of ⟨gradient, direction⟩
    direction_state: optax.OptState
    last_direction: optax.Updates  # in bfloat16, as only a sum over it is needed


@dataclasses.dataclass(frozen=True)
class Calibrated(Direction):
    inner: optax.GradientTransformationExtraArgs
    reach: float = 0.25  # above its size, as a sprint under a long momentum overshoots
    haste: float = 7

    def init(self, blocks: Blocks, params: Any) -> CalibrationState:
        zeros = blocks.zeros(), blocks.zeros(), blocks.zeros()
        last = optax.tree.zeros_like(params, jnp.bfloat16)
        return CalibrationState(*zeros, self.inner.init(params), last)

    def update(self, blocks: Blocks, state: Any, inputs: Inputs, **extra_args: Any) -> Any:
        grads = blocks.split(inputs.grads)
        raw, own = self.inner.update(grads, state.direction_state, inputs.params, **extra_args)
        raw = blocks.join(optax.tree.cast_like(raw, grads))
        u, *numbers = blocks.map(calibrate, inputs.grads, raw, inputs.last, inputs.age, *state[:3])
        last = optax.tree.cast(blocks.split(u), jnp.bfloat16)
        return u, CalibrationState(*numbers, direction_state=own, last_direction=last)

    def recall(self, state: CalibrationState) -> Any:
        return state.last_direction
