"""The secant step size as an Optax transformation, around any direction."""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array
from jax.typing import ArrayLike

from optax_adasecant._src.blocks import checks
from optax_adasecant._src.blocks.layout import PerLeaf, per_leaf
from optax_adasecant._src.blocks.meshes import partitioned_freely, require_whole
from optax_adasecant._src.blocks.rounding import without_lost_steps
from optax_adasecant._src.blocks.stacks import Blocks, pooled, portions
from optax_adasecant._src.blocks.trainable import on_trainable_leaves
from optax_adasecant._src.directions.interface import Direction, Inputs
from optax_adasecant._src.step_size import late_rows, rule
from optax_adasecant._src.step_size.rule import BlockMemory, Knobs, Traits


class SecantStepState(NamedTuple):
    """State of `matrix_adasecant`, `block_adasecant` and `secant_step`."""

    count: Array  # pyright: ignore[reportIncompatibleMethodOverride]
    chord: optax.Updates  # the sum of the recent steps
    blocks: BlockMemory  # each field is a vector, with an entry for each block
    inner_state: optax.OptState  # the direction's
    births: Array  # for each row of each table, the update at which it first had a gradient


def follow_chords(
    direction: Direction,
    learning_rate: optax.ScalarOrSchedule,
    weight_decay: optax.ScalarOrSchedule | None,
    decay_mask: PerLeaf,
    max_step: ArrayLike | None,
    total_steps: ArrayLike | None,
    stacked_axes: PerLeaf,
    row_axes: PerLeaf = None,
) -> optax.GradientTransformationExtraArgs:
    """Descends along `direction`, by a step size that each block finds for itself."""
    checks.check_rate_and_decay(learning_rate, weight_decay, decay_mask)
    checks.check_range("max_step", max_step, above_low=True)
    checks.check_range("total_steps", total_steps, 1)
    checks.warn_if_a_rate(learning_rate)

    def init(params: optax.Params) -> SecantStepState:
        blocks = Blocks.of(params, stacked_axes, row_axes)
        memory = BlockMemory(*(blocks.zeros() for _ in BlockMemory._fields))
        births = pooled(
            [jnp.full(x, late_rows.UNSEEN) for x in late_rows.shapes(blocks)], jnp.int32
        )
        count, chord = jnp.zeros([], jnp.int32), optax.tree.zeros_like(params)
        return SecantStepState(count, chord, memory, direction.init(blocks, params), births)

    def update(updates: Any, state: Any, params: Any = None, **extra_args: Any) -> tuple[Any, Any]:
        blocks = Blocks.of(state.chord, stacked_axes, row_axes)
        if not blocks.count:
            return updates, state._replace(count=optax.safe_increment(state.count))
        require_whole(checks.require_params(params, "The secant step size"))

        def now(knob: Any, otherwise: float) -> Array:
            value: Any = knob(state.count) if callable(knob) else knob
            return jnp.asarray(otherwise if value is None else value, blocks.dtype)

        mask = per_leaf(True if decay_mask is None else decay_mask, params, "weight_decay_mask")
        decay = jnp.where(blocks.spread(mask), now(weight_decay, 0), 0)
        total = now(total_steps, 1)
        left = None if total_steps is None else (total - now(state.count, 0)) / total
        knobs = Knobs(now(learning_rate, 1), decay, now(max_step, jnp.inf), left)
        advance = functools.partial(_advance, blocks, direction, extra_args)
        return partitioned_freely(advance, updates, state, params, knobs, like=(params, state))

    plain = optax.GradientTransformationExtraArgs(init, update)
    return without_lost_steps(on_trainable_leaves(plain))


def _advance(
    blocks: Blocks,
    direction: Direction,
    extra_args: Any,
    grads: Any,
    old: Any,
    params: Any,
    knobs: Knobs,
) -> tuple[optax.Updates, SecantStepState]:
    trees = grads, params, old.chord, direction.recall(old.inner_state)
    grads, thetas, chords, last = map(blocks.join, trees)
    reading = blocks.map(rule.read, grads, thetas, chords, last)
    traits = Traits(*blocks.each(lambda layout: Traits.of(layout, direction.reach)).T)
    memory, pace = jax.jit(rule.advance)(old.blocks, reading, traits, knobs)

    grads = blocks.map(jnp.multiply, grads, pace.per_scale)
    inputs = Inputs(grads, last, pace.age, params)
    u, inner_state = direction.update(blocks, old.inner_state, inputs, **extra_args)
    births = portions(old.births, late_rows.shapes(blocks))
    haste = jnp.asarray(direction.haste, blocks.dtype)
    u, births = blocks.map(late_rows.hastened, grads, u, births, old.count, pace.age, haste)
    steps, chord = map(blocks.split, blocks.map(rule.step, grads, u, thetas, chords, pace, knobs))
    count = jnp.asarray(optax.safe_increment(old.count))
    return steps, SecantStepState(count, chord, memory, inner_state, pooled(births, jnp.int32))
