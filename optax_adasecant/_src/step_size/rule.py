"""The secant step size, on vectors that hold one number for each block.

The chord runs from an average of a block's past parameters to its present ones. While the loss
still falls along it the steps are too short, and when it rises they are too long. The manual's
page on the algorithms gives the reason for each constant.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array
from jax.nn import relu

from optax_adasecant._src.blocks.numerics import blend, blend_rms, growing_weight, ratio, root

CEILING = 0.23
CAP = 0.75
FLOOR = 0.75
PUSH = 0.4
EMPHASIS_LIMIT = 4
STEP_FROM_ZERO = 1e-4
YOUTH = 100  # steps; renewal goes back no further


class BlockMemory(NamedTuple):
    """What the rule remembers of each block."""

    age: Array  # t: how many past updates still bear on the present
    grad_scale: Array  # the running size of its gradient; 0 until it has had one
    slope_rms: Array  # the running size of the slope along the chord
    trend: Array  # the running mean of that slope's score
    step_size: Array  # r
    peak: Array  # the largest r that the chord has borne out, with the decay taken off
    short_slope_rms: Array  # the running size of the slope along the last direction
    coherence: Array  # the running mean of that slope's score: near 1 while gradients agree
    unit: Array  # the largest size that the block has earned


class Reading(NamedTuple):
    """What an update measures of each block."""

    grad_size: Array  # the gradient's mean magnitude
    slope: Array  # how fast the loss falls along the chord
    short_slope: Array  # how fast it falls along the last direction
    size: Array  # the parameters' root mean square


class Bounds(NamedTuple):
    floor: Array  # the least step size
    ceiling: Array  # above it, only the secants' own evidence holds the step size up
    cap: Array  # the greatest step size


def typical_size(count: Array) -> Array:
    """The size of a trained weight in a block of `count`: 1/√fan-in, were the block square."""
    return jnp.minimum(count**-0.25, 0.16)


def first_step_size(size: Array, typical: Array) -> Array:
    """A step of low rank has a norm of r times the width, so wide blocks start with less."""
    usual = jnp.maximum(0.075 * typical * jnp.minimum(size, typical), 1e-3 * size)
    return jnp.where(size > 0, usual, STEP_FROM_ZERO)


def decay(age: Array) -> Array:
    return (1 + age / 70) ** -0.9


def divisor(grad_scale: Array, grad_size: Array) -> Array:
    """Leans towards the present gradient, or one that fades would let the steps grow to a burst."""
    return grad_scale * root(root(ratio(grad_size, grad_scale)))


def score(slope: Array, slope_rms: Array) -> Array:
    """z: a slope in units of its usual size. Positive asks for longer steps."""
    return jnp.clip(ratio(slope, slope_rms), -2, 2)


def earned_unit(old: BlockMemory, size: Array, typical: Array, coherence: Array) -> Array:
    """Follows the size up. After youth that takes gradients that agree, which drift lacks."""
    most = jnp.maximum(old.unit, typical) * jnp.exp(0.3 * relu(coherence - 0.6))
    return jnp.clip(size, old.unit, jnp.where(old.age < YOUTH, jnp.inf, most))


def next_peak(old: BlockMemory, trend: Array, coherence: Array) -> Array:
    """Gradients that keep reversing refute it."""
    peak = jnp.where(trend > 0, jnp.maximum(old.peak, old.step_size / decay(old.age)), old.peak)
    return peak * jnp.exp(-0.1 * relu(-coherence - 0.5))


def bounds(memory: BlockMemory, typical: Array, gain: Array, lag: Array) -> Bounds:
    """The range of the step size, if steps are later multiplied by `gain` and spread over `lag`."""
    fade, slack = decay(memory.age), jnp.clip(lag / 4, 1, 30)
    ceiling = CEILING * typical * jnp.maximum(memory.unit, 1) * fade / jnp.maximum(gain, slack)
    floor = jnp.minimum(FLOOR * memory.peak * fade, ceiling)
    return Bounds(floor, ceiling, CAP * memory.unit * fade / slack)


def next_step_size(memory: BlockMemory, z: Array, limits: Bounds) -> Array:
    """The push offsets the chord's bias against steps that pay off only later."""
    rate = 0.075 * (1 + memory.age / 100) ** -0.35
    push = jnp.where(
        memory.step_size < limits.ceiling, PUSH, jnp.minimum(memory.coherence - 0.1, 0)
    )
    return jnp.clip(memory.step_size * jnp.exp(rate * (z + push)), limits.floor, limits.cap)


def renewed_age(memory: BlockMemory) -> Array:
    """While both secants run downhill the block is far from done, and grows young again."""
    evidence = relu(memory.coherence + 0.5 * memory.trend - 0.45)
    return memory.age + relu(memory.age - YOUTH) * jnp.expm1(-0.3 * evidence)


def chord_length(age: Array) -> Array:
    """τ, in steps."""
    return 2 + age / 2.5


def extrapolation(memory: BlockMemory) -> Array:
    """γ: how many more times each step is taken, spread over the next τ."""
    return 6 * memory.age / (memory.age + 600) * jnp.clip(1 + memory.trend, 0, 2)


def emphasis_strength(age: Array) -> Array:
    return 0.7 * age / (age + 400)


def emphasis(relative_size: Array, strength: Array) -> Array:
    """A factor for each element, near 1 on average, that lets large weights move further."""
    return 1 + strength * (jnp.minimum(relative_size, EMPHASIS_LIMIT) - 0.8)


def started(memory: BlockMemory, size: Array, typical: Array) -> BlockMemory:
    """The memory of a block that has had no gradient. Weights may be loaded until then."""
    step_size = first_step_size(size, typical) * decay(memory.age)
    return memory._replace(step_size=step_size, unit=jnp.where(size > 0, size, 10 * STEP_FROM_ZERO))


def idle(memory: BlockMemory) -> BlockMemory:
    """Without a gradient the step size still decays, as weight decay goes by it."""
    fade = decay(memory.age + 1) / decay(memory.age)
    return memory._replace(age=memory.age + 1, step_size=fade * memory.step_size)


def advance(
    old: BlockMemory, reading: Reading, seen: Array, typical: Array, gain: Array, lag: Array
) -> BlockMemory:
    """The memory after a gradient, but no older. The short secant has been `seen` so many times."""
    grad_scale = blend_rms(old.grad_scale, reading.grad_size, growing_weight(old.age, 3))

    def scored(slope: Array, rms: Array, samples: Array) -> tuple[Array, Array]:
        slope = ratio(slope, divisor(grad_scale, reading.grad_size))
        rms = blend_rms(rms, slope, 1 / jnp.clip(samples, 1, 100))
        return score(slope, rms), rms

    z, slope_rms = scored(reading.slope, old.slope_rms, old.age)
    short_z, short_rms = scored(
        reading.short_slope, old.short_slope_rms, jnp.minimum(old.age, seen)
    )
    trend, coherence = blend(old.trend, z, 0.05), blend(old.coherence, short_z, 0.05)
    new = old._replace(
        grad_scale=grad_scale,
        slope_rms=slope_rms,
        trend=trend,
        peak=next_peak(old, trend, coherence),
        short_slope_rms=short_rms,
        coherence=coherence,
        unit=earned_unit(old, reading.size, typical, coherence),
    )
    return new._replace(step_size=next_step_size(new, z, bounds(new, typical, gain, lag)))
