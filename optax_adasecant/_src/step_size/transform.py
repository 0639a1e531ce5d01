"""The secant step size as an Optax transformation, around any direction."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array
from jax.typing import ArrayLike

from optax_adasecant._src.blocks import checks
from optax_adasecant._src.blocks.batches import Batches
from optax_adasecant._src.blocks.layout import Blocks, StackedAxes, flags
from optax_adasecant._src.blocks.meshes import require_whole
from optax_adasecant._src.blocks.rounding import without_lost_steps
from optax_adasecant._src.blocks.trainable import on_trainable_leaves
from optax_adasecant._src.directions.interface import Direction, Inputs
from optax_adasecant._src.step_size import late_rows, passes
from optax_adasecant._src.step_size.rule import BlockMemory
from optax_adasecant._src.step_size.watch import Watch


class SecantStepState(NamedTuple):
    """State of `matrix_adasecant`, `block_adasecant` and `secant_step`."""

    count: Array  # pyright: ignore[reportIncompatibleMethodOverride]
    anchor: optax.Params  # the far end of the chord: an average of past parameters
    blocks: BlockMemory  # each field is a vector, with an entry for each block
    inner_state: optax.OptState  # the direction's
    watch: Watch  # likewise vectors: how each block has really moved
    births: Array  # for each row of each table, the update at which it first had a gradient


def follow_chords(
    direction: Direction,
    learning_rate: optax.ScalarOrSchedule,
    weight_decay: optax.ScalarOrSchedule | None,
    weight_decay_mask: Any | Callable[[optax.Params], Any],
    max_step: ArrayLike | None,
    stacked_axes: StackedAxes,
    row_axes: Any = None,
) -> optax.GradientTransformationExtraArgs:
    """Descends along `direction`, by a step size that each block finds for itself."""
    checks.check_rate_and_decay(learning_rate, weight_decay)
    checks.check_range("max_step", max_step, above_low=True)
    checks.warn_if_a_rate(learning_rate)

    def init(params: optax.Params) -> SecantStepState:
        batches = Batches.of(Blocks.of(params, stacked_axes, row_axes), params)
        return SecantStepState(
            count=jnp.zeros([], jnp.int32),
            anchor=jax.tree.map(jnp.copy, params),
            blocks=BlockMemory(*(batches.zeros() for _ in BlockMemory._fields)),
            inner_state=direction.init(batches, params),
            watch=Watch(*(batches.zeros() for _ in Watch._fields)),
            births=late_rows.unseen(batches),
        )

    def update(
        updates: optax.Updates, state: Any, params: optax.Params | None = None, **extra_args: Any
    ) -> tuple[optax.Updates, SecantStepState]:
        blocks = Blocks.of(state.anchor, stacked_axes, row_axes)
        count = jnp.asarray(optax.safe_increment(state.count))
        if not blocks.count:
            return updates, state._replace(count=count)
        params = checks.require_params(params, "The secant step size")
        require_whole(params)
        updates, thetas = blocks.leaves(updates), blocks.leaves(params)
        batches = Batches.of(blocks, params)
        grads, thetas, anchors = map(batches.join, (updates, thetas, state.anchor))
        at_count = functools.partial(_at, count=state.count, dtype=blocks.dtype)
        multiplier, limit = at_count(learning_rate), at_count(max_step)

        last = batches.join(direction.recall(state.inner_state))
        kept = passes.Kept(state.count, state.blocks, state.watch, state.births)
        plan, kept = passes.measure(batches, kept, grads, thetas, anchors, last, multiplier, limit)
        grads, anchors = passes.prepare(batches, plan, grads, thetas, anchors)
        inputs = Inputs(grads, last, plan.age, params, extra_args)
        directions, inner_state = direction.update(batches, state.inner_state, inputs)

        decay = None
        if weight_decay is not None:
            mask = True if weight_decay_mask is None else weight_decay_mask
            decayed = batches.spread(flags(mask, params, "weight_decay_mask"))
            decay = jnp.where(decayed, multiplier * at_count(weight_decay), 0)
        steps, watch = passes.step(batches, plan, kept, directions, thetas, anchors, decay, limit)
        steps, anchor = (batches.split(x, state.anchor) for x in (steps, anchors))
        return steps, SecantStepState(count, anchor, kept.memory, inner_state, watch, kept.births)

    return without_lost_steps(
        on_trainable_leaves(optax.GradientTransformationExtraArgs(init, update))
    )


def _at(schedule: Any, count: Array, dtype: Any) -> Any:
    value: Any = schedule(count) if callable(schedule) else schedule
    return None if value is None else jnp.asarray(value, dtype)
