"""The long-secant step size, on vectors that hold one number for each block.

The chord runs from an average of a block's past parameters to its present ones. While the loss
still falls along it the steps are too short, and when it rises they are too long. The manual's
page on the algorithms gives the reason for each constant.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from optax_adasecant._src.blocks.numerics import blend, blend_rms, growing_weight, ratio

CEILING = 0.3
CAP = 0.75
FLOOR = 0.75
PUSH = 0.5
SMALLEST_SIZE = 0.03
EMPHASIS_LIMIT = 4


class BlockMemory(NamedTuple):
    """What the rule remembers of each block."""

    age: Array  # t: the updates in which the block had moved and had a gradient
    grad_scale: Array  # the running size of its gradient
    slope_rms: Array  # the running size of the slope along the chord
    trend: Array  # the running mean of the score
    step_size: Array  # r; 0 until the first update
    peak: Array  # the largest r that the chord has borne out, with the decay taken off


class Bounds(NamedTuple):
    floor: Array  # the least step size
    ceiling: Array  # above it, only the chord's own evidence raises the step size
    cap: Array  # the greatest step size


def typical_size(count: Array) -> Array:
    """The size of a trained weight in a block of `count`: 1/√fan-in, were the block square."""
    return jnp.minimum(count**-0.25, 0.16)


def first_step_size(size: Array, typical: Array) -> Array:
    return jnp.where(size > 0, 0.004 * jnp.minimum(size, typical), 1e-6)


def decay(age: Array) -> Array:
    return (1 + age / 50) ** -0.9


def bounds(memory: BlockMemory, size: Array, typical: Array) -> Bounds:
    """The range of the step size, for parameters whose root mean square is `size`."""
    fade = decay(memory.age)
    return Bounds(
        floor=jnp.minimum(FLOOR * memory.peak, CEILING * typical) * fade,
        ceiling=CEILING * typical * fade,
        cap=CAP * jnp.maximum(size, SMALLEST_SIZE) * fade,
    )


def score(slope: Array, slope_rms: Array) -> Array:
    """z: the slope in units of its usual size. Positive asks for longer steps."""
    return jnp.clip(ratio(slope, slope_rms), -2, 2)


def next_peak(peak: Array, step_size: Array, trend: Array, age: Array) -> Array:
    return jnp.where(trend > 0, jnp.maximum(peak, step_size / decay(age)), peak)


def next_step_size(step_size: Array, z: Array, age: Array, limits: Bounds) -> Array:
    """The push offsets the chord's bias against steps that pay off only later."""
    gain = 0.075 * (1 + age / 100) ** -0.35
    push = jnp.where(step_size < limits.ceiling, PUSH, 0)
    return jnp.clip(step_size * jnp.exp(gain * (z + push)), limits.floor, limits.cap)


def chord_length(age: Array) -> Array:
    """τ, in steps."""
    return 2 + age / 2.5


def extrapolation(memory: BlockMemory) -> Array:
    """γ: how many more times each step is taken, spread over the next τ."""
    return 5 * memory.age / (memory.age + 500) * jnp.clip(1 + memory.trend, 0, 2)


def emphasis_strength(age: Array) -> Array:
    return age / (age + 230)


def emphasis(relative_size: Array, strength: Array) -> Array:
    """A factor for each element, near 1 on average, that lets large weights move further."""
    return 1 + strength * (jnp.minimum(relative_size, EMPHASIS_LIMIT) - 0.8)


def advance(
    old: BlockMemory, grad_size: Array, slope: Array, size: Array, typical: Array
) -> BlockMemory:
    """The memory after a gradient of mean magnitude `grad_size`, with `slope` along the chord."""
    grad_scale = blend_rms(old.grad_scale, grad_size, growing_weight(old.age, 3))
    slope = ratio(slope, grad_scale)
    age = old.age + (slope != 0).astype(old.age.dtype)
    slope_rms = blend_rms(old.slope_rms, slope, 1 / jnp.clip(age, 1, 100))
    z = score(slope, slope_rms)
    trend = blend(old.trend, z, 0.05)
    peak = next_peak(old.peak, old.step_size, trend, age)
    new = BlockMemory(age, grad_scale, slope_rms, trend, old.step_size, peak)
    return new._replace(step_size=next_step_size(old.step_size, z, age, bounds(new, size, typical)))
