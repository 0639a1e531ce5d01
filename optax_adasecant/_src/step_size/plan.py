"""From what an update has measured to the numbers that shape each block's step."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array

from optax_adasecant._src.blocks.numerics import reciprocal
from optax_adasecant._src.step_size import rule, watch
from optax_adasecant._src.step_size.rule import BlockMemory, Reading
from optax_adasecant._src.step_size.watch import Watch


class Plan(NamedTuple):
    """A number for each block."""

    age: Array  # at this update
    per_scale: Array  # what brings the gradient to a size near 1
    pull: Array  # the share of the chord that the anchor covers
    onward: Array  # the step along the chord, as a share of what is left of it
    stride: Array  # the step along the direction


def decide(
    old: BlockMemory,
    old_watch: Watch,
    reading: Reading,
    position: Array,
    counts: Array,
    multiplier: Array,
    max_step: Array | None,
) -> tuple[Plan, BlockMemory, Watch]:
    """Plans the step of blocks that have `counts` elements, and advances what is kept of them."""
    fresh, active, typical = old.grad_scale == 0, reading.grad_size != 0, rule.typical_size(counts)
    position, size = jax.lax.stop_gradient((position, reading.size))
    jump = watch.jump(old_watch, position, size)
    watched = watch.advance(old_watch, position, size, jump > 0)
    gain = watch.gain(watched)

    age = jnp.where(fresh & active, 0, watch.age_after_jump(old.age, jump, size))
    # A state upgraded from an earlier release has no unit yet.
    old = old._replace(age=age, unit=jnp.where(old.unit == 0, size, old.unit))
    old = optax.tree.where(fresh, rule.started(old, reading.size, typical), old)
    no_chord = fresh | (jump > 0)
    reading = reading._replace(slope=jnp.where(no_chord, 0, reading.slope))
    new = rule.advance(old, reading, watched.steps, typical, gain, watch.lag(watched))
    if max_step is not None:
        new = new._replace(step_size=jnp.minimum(new.step_size, max_step))

    gamma, tau, renewed = rule.extrapolation(new), rule.chord_length(age), rule.renewed_age(new)
    # The chord shrinks with the age, or an old one would be taken again at a young block's pace.
    kept = (renewed + 1) / (age + 1)
    pull = jnp.where(active, 1 - kept * (1 - (1 + gamma) / tau), 1 / tau)
    # Whatever lengthens the steps would lengthen the chord faster than the anchor shortens it.
    onward = jnp.minimum(multiplier, 1) / gain * gamma / (tau - 1 - gamma)
    plan = Plan(
        age=age,
        per_scale=reciprocal(rule.divisor(new.grad_scale, reading.grad_size)),
        pull=jnp.where(no_chord, 1, pull),
        onward=jnp.where(active, onward, 0),
        stride=jnp.where(active, multiplier * new.step_size, 0),
    )
    older = new._replace(age=renewed + (multiplier != 0).astype(age.dtype))
    return plan, optax.tree.where(active, older, rule.idle(old)), watched
