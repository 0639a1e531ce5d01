"""The long-secant step size around a direction of the user's choice."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax.numpy as jnp
import optax
from jax import Array
from jax.typing import ArrayLike

from optax_adasecant._blocks import Blocks, Layout, StackedAxes
from optax_adasecant._numerics import blend, blend_rms, growing_weight, ratio
from optax_adasecant._secant_step import follow_chords

# The mean magnitude of `block_adasecant`'s own direction, for which the rule's bounds are set.
DIRECTION_SIZE = 0.3


class CalibrationState(NamedTuple):
    steps_seen: Array  # each block's updates with a direction that was not zero
    direction_size: Array  # the running size of its direction
    agreement: Array  # the running mean of the sign of ⟨gradient, direction⟩
    direction_state: optax.OptState


def secant_step(
    direction: optax.GradientTransformation,
    learning_rate: optax.ScalarOrSchedule = 1.0,
    *,
    weight_decay: optax.ScalarOrSchedule | None = None,
    weight_decay_mask: Any | Callable[[optax.Params], Any] = None,
    max_step: ArrayLike | None = None,
    stacked_axes: StackedAxes = None,
) -> optax.GradientTransformationExtraArgs:
    """Frees any Optax direction of its learning rate, by the step size of `block_adasecant`.

    Args:
        direction: For example `optax.scale_by_lion()`. Its scale and sign do not matter, so
            `optax.lion(1e-4, weight_decay=0)` does the same. It sees each block's gradient divided
            by its running size, so clipping belongs before this wrapper and not inside it.

    The other arguments are those of `block_adasecant`.

    Example:
        >>> optimizer = secant_step(optax.scale_by_lion())
        >>> params = jnp.array([1.0, 2.0])
        >>> updates, state = optimizer.update(2 * params, optimizer.init(params), params)
        >>> bool(jnp.all(optax.apply_updates(params, updates) < params))
        True
    """
    if not isinstance(direction, optax.GradientTransformation):
        raise TypeError(f"direction must be an optax.GradientTransformation, got {direction!r}")
    calibrated = _calibrated(optax.with_extra_args_support(direction), stacked_axes)
    return follow_chords(
        calibrated, learning_rate, weight_decay, weight_decay_mask, max_step, stacked_axes
    )


def _calibrated(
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
