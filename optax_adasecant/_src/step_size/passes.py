"""The step size's three passes over the arrays. Each is jitted, for updates called eagerly."""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from optax_adasecant._src.blocks.batches import Batches, pooled
from optax_adasecant._src.blocks.layout import Layout
from optax_adasecant._src.blocks.numerics import reciprocal, root
from optax_adasecant._src.blocks.ordering import Queue, after
from optax_adasecant._src.directions.interface import Formula
from optax_adasecant._src.step_size import late_rows, rule
from optax_adasecant._src.step_size.plan import Plan, decide
from optax_adasecant._src.step_size.rule import BlockMemory, Reading
from optax_adasecant._src.step_size.sums import is_sampled, row_sums, sample, sample_size, sums
from optax_adasecant._src.step_size.watch import Watch, projected

_jit = functools.partial(jax.jit, static_argnames="batches")


class Kept(NamedTuple):
    """The part of the state that is not shaped like the parameters."""

    count: Array  # pyright: ignore[reportIncompatibleMethodOverride]
    memory: BlockMemory
    watch: Watch
    births: Array


@_jit
def measure(
    batches: Batches,
    old: Kept,
    grads: list[Array],
    thetas: list[Array],
    anchors: list[Array],
    last_directions: list[Array],
    multiplier: Array,
    max_step: Array | None,
) -> tuple[Plan, Kept]:
    """Takes each block's sums, and plans its step from them."""

    def totals(
        layout: Layout, g: Array, theta: Array, anchor: Array, u: Array, births: Array
    ) -> Any:
        whole = jnp.abs(g), g * (anchor - theta)
        estimated = (
            sample(layout, lambda g, u: g * u.astype(g.dtype), g, u),
            sample(layout, jnp.square, theta),
            projected(layout, jnp.asarray, theta),
        )
        groups = (whole, estimated) if is_sampled(layout) else (whole + estimated,)
        if late_rows.is_table(layout):
            groups = [row_sums(layout, *terms) for terms in groups]
            births = late_rows.next_births(births, groups[0][0], old.count)
        return *(x for terms in groups for x in sums(layout, *terms)), births

    births = late_rows.births_of(batches, old.births)
    rows = batches.map(totals, grads, thetas, anchors, last_directions, births)
    *columns, births = zip(*rows, strict=True)
    grad_sum, *slopes, square_sum, position = map(batches.pack, columns)
    # Sums of finite gradients can overflow. A gradient that is itself infinite shows regardless.
    grad_sum = jnp.minimum(grad_sum, jnp.finfo(batches.dtype).max)
    slope, short_slope = (jnp.where(jnp.isfinite(x), x, 0) for x in slopes)
    counts, samples = (
        batches.constant(lambda x: max(x.block_size, 1)),
        batches.constant(sample_size),
    )
    position /= root(samples)
    reading = Reading(grad_sum / counts, slope, short_slope, root(square_sum / samples))
    plan, memory, watch = decide(
        old.memory, old.watch, reading, position, counts, multiplier, max_step
    )
    return plan, Kept(old.count, memory, watch, pooled(births, jnp.int32))


@_jit
def prepare(
    batches: Batches,
    plan: Plan,
    grads: list[Array],
    thetas: list[Array],
    anchors: list[Array],
) -> tuple[list[Array], list[Array]]:
    """Scales each gradient, and moves each anchor: first, so that it can be updated in place."""
    numbers = batches.deal(plan.pull, plan.per_scale)
    queue, scaled, pulled = Queue(), [], []
    for grad, theta, anchor, own in zip(grads, thetas, anchors, numbers, strict=True):
        pull, per_scale = (queue.wait(theta, number) for number in own)
        scaled.append(grad * per_scale)
        # Not `anchor - theta`, which XLA would share with the slope and so keep in memory.
        pulled.append(jnp.where(pull == 1, theta, anchor + pull * (theta - anchor)))
        queue.done(pulled[-1])
    return scaled, pulled


@_jit
def step(
    batches: Batches,
    plan: Plan,
    kept: Kept,
    directions: list[Formula],
    thetas: list[Array],
    anchors: list[Array],
    weight_decay: Array | None,
    max_step: Array | None,
) -> tuple[list[Array], Watch]:
    """Each batch's step, and a watch that has been told of it."""

    def move(
        layout: Layout, u: Formula, theta: Array, anchor: Array, births: Array, own: Any
    ) -> Any:
        age, *numbers = own
        youth = late_rows.youth(births, kept.count, age) if late_rows.is_table(layout) else None
        arguments = u, theta, anchor, youth, max_step, *numbers
        (asked,) = sums(layout, projected(layout, _delta, *arguments))
        delta = _delta(*arguments)
        return after(asked, delta) if is_sampled(layout) else delta, asked

    per_size, strength = reciprocal(kept.watch.size), rule.emphasis_strength(plan.age)
    shrink = [] if weight_decay is None else [weight_decay * kept.memory.step_size]
    numbers = batches.deal(plan.age, plan.onward, plan.stride, per_size, strength, *shrink)
    births = late_rows.births_of(batches, kept.births)
    rows = batches.map(move, directions, thetas, anchors, births, numbers)
    steps, asked = zip(*rows, strict=True)
    asked = batches.pack(asked) / root(batches.constant(sample_size))
    return list(steps), kept.watch._replace(asked=jax.lax.stop_gradient(asked))


def _delta(
    direction: Formula,
    theta: Array,
    anchor: Array,
    youth: Array | None,
    max_step: Array | None,
    onward: Array,
    stride: Array,
    per_size: Array,
    strength: Array,
    shrink: Array | None = None,
) -> Array:
    """Δ: on along the chord, and down the direction."""
    u = direction() if youth is None else late_rows.hastened(direction(), youth)
    emphasis = rule.emphasis(jnp.abs(theta) * per_size, strength)
    delta = onward * (theta - anchor) - stride * emphasis * u
    if shrink is not None:
        delta -= shrink * theta
    if max_step is None:
        return delta
    return jnp.clip(delta, -max_step.astype(delta.dtype), max_step.astype(delta.dtype))
