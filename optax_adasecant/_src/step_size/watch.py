"""Compares how each block moved with how it was asked to.

Between two updates a later transformation may lengthen the step, or the user may replace the
weights. Both show in one fixed projection of the block, which takes no memory.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from optax_adasecant._src.blocks.layout import Layout
from optax_adasecant._src.blocks.numerics import blend, blend_rms, ratio
from optax_adasecant._src.step_size.sums import sample

JUMP_STRIDES = 8
LEAST_JUMP = 2e-3  # of the block's size
SETTLING_STEPS = 10
# Longer than a later momentum, whose whole gain then shows.
SMOOTHING = 0.01
ROUNDING = 1e-7  # of the block's size; a move this small may be float32's doing


class Watch(NamedTuple):
    """Each field has a number for each block. Lengths are for one element."""

    steps: Array  # how many updates have been watched
    position: Array  # where the block was at the last update
    size: Array  # its root mean square then
    asked: Array  # the step of that update
    stride: Array  # the running size of its moves
    mean_moved: Array  # its moves, smoothed
    mean_asked: Array  # the steps, smoothed
    moved_rms: Array  # the running size of `mean_moved`
    asked_rms: Array  # the running size of `mean_asked`
    last_moved: Array  # the latest move
    last_asked: Array  # the step that led to it
    moved_jitter: Array  # the running size of the change from one move to the next
    asked_jitter: Array  # the same of the steps


def projected(layout: Layout, function: Callable[..., Array], *arguments: Any) -> Array:
    """The terms of an elementwise function's product with fixed random weights near ±1."""

    def weights(rank: int, axis: int) -> Array:
        # This generator's stream is frozen, as a stored `position` needs.
        random = np.random.RandomState(rank).uniform(-1, 1, layout.shape[axis])
        return layout.along(axis, np.float32(random + 0.5 * np.sign(random)))

    def weighted(factors: list[Array], *arguments: Any) -> Array:
        return functools.reduce(lambda x, w: x * w.astype(x.dtype), factors, function(*arguments))

    factors = [weights(*pair) for pair in enumerate(layout.inner)]
    return sample(layout, weighted, factors, *arguments)


def gain(watch: Watch) -> Array:
    """How many times longer the moves are than the steps, if they are longer."""
    return jnp.maximum(ratio(watch.moved_rms, watch.asked_rms + ROUNDING * watch.size), 1)


def lag(watch: Watch) -> Array:
    """About how many updates a later average spreads each step over: it damps only the jitter."""
    slow = ratio(watch.moved_rms, watch.asked_rms + ROUNDING * watch.size)
    damping = ratio(watch.asked_jitter, watch.moved_jitter + ROUNDING * watch.size)
    # Once it is plainly an average, what it has not yet passed on is still to come.
    return jnp.where(slow * damping > 2.5, jnp.maximum(slow, 1) * damping, 1)


def jump(watch: Watch, position: Array, size: Array) -> Array:
    """The length of a move that no step explains, and otherwise 0."""
    length = jnp.maximum(jnp.abs(position - watch.position), jnp.abs(size - watch.size))
    usual = watch.stride + gain(watch) * jnp.abs(watch.asked)
    stands_out = (length > JUMP_STRIDES * usual) & (length > LEAST_JUMP * size)
    return jnp.where(stands_out & (watch.steps > SETTLING_STEPS), length, 0)


def age_after_jump(age: Array, length: Array, size: Array) -> Array:
    """A jump as long as the block is large leaves 30 steps; a tenth of that, 3,000."""
    return jnp.where(length > 0, jnp.minimum(age, 30 * ratio(size, length) ** 2), age)


def advance(old: Watch, position: Array, size: Array, jumped: Array) -> Watch:
    moved = jnp.where(jumped | (old.steps == 0), gain(old) * old.asked, position - old.position)
    mean_moved = blend(old.mean_moved, moved, SMOOTHING)
    mean_asked = blend(old.mean_asked, old.asked, SMOOTHING)
    return old._replace(
        steps=old.steps + 1,
        position=position,
        size=size,
        stride=blend_rms(old.stride, moved, 1 / jnp.clip(old.steps, 1, 30)),
        mean_moved=mean_moved,
        mean_asked=mean_asked,
        moved_rms=blend_rms(old.moved_rms, mean_moved, SMOOTHING),
        asked_rms=blend_rms(old.asked_rms, mean_asked, SMOOTHING),
        last_moved=moved,
        last_asked=old.asked,
        moved_jitter=blend_rms(old.moved_jitter, moved - old.last_moved, SMOOTHING),
        asked_jitter=blend_rms(old.asked_jitter, old.asked - old.last_asked, SMOOTHING),
    )
