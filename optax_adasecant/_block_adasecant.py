"""Block Adasecant, our extension: one long secant for each block."""

from collections.abc import Callable
from typing import Any

import optax
from jax.typing import ArrayLike

from optax_adasecant._blocks import StackedAxes
from optax_adasecant._moments import scale_by_moments
from optax_adasecant._secant_step import follow_chords


def block_adasecant(
    learning_rate: optax.ScalarOrSchedule = 1.0,
    *,
    weight_decay: optax.ScalarOrSchedule | None = None,
    weight_decay_mask: Any | Callable[[optax.Params], Any] = None,
    max_step: ArrayLike | None = None,
    orthogonalize: Any | Callable[[optax.Params], Any] = False,
    low_memory: bool = False,
    stacked_axes: StackedAxes = None,
) -> optax.GradientTransformationExtraArgs:
    """An Adam-like optimizer in which each array finds its own step size. Not in any paper.

    It needs no schedule, step count or loss value, and the parameters that you hold are the ones
    to evaluate. `update` needs `params`.

    Args:
        learning_rate: A multiplier on the steps that the rule proposes, or a schedule of them.
        weight_decay: Decoupled decay, multiplied by the step size that each block has found, as
            AdamW's is by its rate. AdamW's values carry over.
        weight_decay_mask: A tree of booleans, or a function that returns one: True to decay.
        max_step: If set, no element moves further than this in one update.
        orthogonalize: Orthogonalise the direction of every matrix, as Muon does. A tree of
            booleans, or a function that returns one, picks some of them.
        low_memory: Keep 7 bytes of state for each parameter in place of 12.
        stacked_axes: The axes along which arrays stack several layers, each a block of its own.

    Example:
        >>> optimizer = block_adasecant()
        >>> params = jnp.array([1.0, 2.0])
        >>> updates, state = optimizer.update(2 * params, optimizer.init(params), params)
        >>> bool(jnp.all(optax.apply_updates(params, updates) < params))
        True
    """
    direction = scale_by_moments(orthogonalize, low_memory, stacked_axes)
    return follow_chords(
        direction, learning_rate, weight_decay, weight_decay_mask, max_step, stacked_axes
    )
