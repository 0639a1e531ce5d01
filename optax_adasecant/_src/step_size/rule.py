"""The secant step size, on one block. The manual's page on the algorithms gives the reasons.

The chord is the sum of the block's recent steps. While the loss still falls along it the steps are
too short, and when it rises they are too long.
"""

import math
from typing import Any, NamedTuple

import jax.numpy as jnp
import optax
from jax import Array
from jax.nn import relu

from optax_adasecant._src.blocks.layout import Layout
from optax_adasecant._src.blocks.numerics import (
    GUARD,
    blend,
    blend_rms,
    mean,
    ratio,
    root,
    weight_of,
)

SECANT, PUSH, LEASH, BRAKE = 1, 0.55, 0.4, 1
CEILING, VECTOR_SHARE, NARROW_SHARE, SPRINT, CAP = 0.16, 0.45, 0.22, 15, 0.75
GAMMA, TRUST, EMPHASIS, PULL, RENEWAL = 5, 1, 1, 1.7, 0.2
SPIKE, LEAN, LARGEST_GAIN = 12, 0.25, 30
YOUTH, GROWN = 100, 1000  # ages


class BlockMemory(NamedTuple):
    age: Array  # t: how many past updates still bear on the present
    grad_scale: Array  # the running size of its gradient; 0 until it has had one
    slope_rms: Array  # the running size of the slope along the chord
    trend: Array  # the running mean of that slope's score
    short_slope_rms: Array  # the running size of the slope along the last direction
    coherence: Array  # the running mean of that slope's score: near 1 while gradients agree
    rate: Array  # the step size before its decay
    peak: Array  # the largest rate that the chord has borne out
    unit: Array  # the largest size that the block had before it was grown
    home: Array  # the size that it started with
    past_mean: Array  # the running mean of its elements' mean
    moved: Array  # the sum of the real chord's mean times the chord's
    asked: Array  # the sum of the square of the chord's mean


class Reading(NamedTuple):
    grad_size: Array  # the gradient's mean magnitude
    slope: Array  # how fast the loss falls along the chord
    short_slope: Array  # how fast it falls along the last direction
    mean_sq: Array  # the parameters' mean square
    mean: Array  # their mean
    chord_mean: Array


class Knobs(NamedTuple):
    multiplier: Array
    weight_decay: Array
    max_step: Array
    left: Array | None  # the share of `total_steps` that is still to come


class Pace(NamedTuple):
    """The numbers that shape one step."""

    per_scale: Array  # what brings the gradient to a size near 1; 0 if the block is idle
    age: Array
    step_size: Array  # r
    emphasis: Array
    per_size: Array
    pull: Array
    kept: Array  # the share of the chord that stays in it
    retaken: Array  # the share that is taken again: γ/τ
    multiplier: Array


class Traits(NamedTuple):
    typical: Any  # a weight's size: 1/√fan-in, were the block square
    is_matrix: Any
    is_narrow: Any
    reach: Any  # the usual size of the direction's elements

    @classmethod
    def of(cls, layout: Layout, reach: float) -> "Traits":
        shape = layout.block_shape
        sides = layout.matrix_shape if len(shape) > 1 else shape
        typical = min(max(math.prod(shape), 1) ** -0.25, 0.11)
        return cls(typical, len(shape) > 1, min(sides) <= 4, reach)


def read(grad: Array, theta: Array, chord: Array, last: Array) -> Reading:
    slopes = -mean(grad * chord), mean(grad * last.astype(grad.dtype))
    return Reading(mean(jnp.abs(grad)), *slopes, mean(theta**2), mean(theta), mean(chord))


def finite(reading: Reading) -> Reading:
    """Sums of finite gradients can overflow. One that is itself infinite shows regardless."""
    grad_size = jnp.minimum(reading.grad_size, jnp.finfo(reading.grad_size.dtype).max)
    slope, short_slope = (jnp.where(jnp.isfinite(x), x, 0) for x in reading[1:3])
    return reading._replace(grad_size=grad_size, slope=slope, short_slope=short_slope)


def decay(age: Array) -> Array:
    return (1 + age / 140) ** -0.9


def step_size(memory: BlockMemory) -> Array:
    return memory.rate * decay(memory.age)


def budgeted(age: Array, left: Array, reach: Array) -> Array:
    """A run of known length decays more slowly, then falls to 0. Past its end it rises again."""
    cooldown = 0.45 * (age + 20) / (age + 400)  # a short run has no steps to spare
    return jnp.minimum(jnp.abs(left) / cooldown, 1) * decay(age) ** (-reach / 1.5)


def chord_length(age: Array) -> Array:
    """τ, in steps."""
    return 2 + age / 2.5


def gain(memory: BlockMemory) -> Array:
    """How many times further the block moves than it is asked to: 1, until there is evidence."""
    return (memory.moved + 1e-10) / (memory.asked + 1e-10)


def extrapolation(memory: BlockMemory) -> Array:
    """γ: how many more times each step is taken, spread over the next τ."""
    ramp = relu(memory.age - 50) / (memory.age + 400)
    # Steps that arrive late, as through a later average, would be repeated until they overshoot.
    return GAMMA * ramp * jnp.clip(1 + TRUST * memory.trend, 0, jnp.clip(3 * gain(memory), 0.5, 2))


def sized(old: BlockMemory, reading: Reading, typical: Array) -> BlockMemory:
    """Starts what follows from the weights: until the first gradient, or after an upgrade."""
    size, fresh = root(reading.mean_sq), (old.grad_scale == 0) | (old.home == 0)
    # A step of low rank has a norm of r times the width, so wide blocks start with less.
    rate = jnp.maximum(0.075 * typical * jnp.minimum(size, typical), 1e-3 * size)
    rate, unit, home = optax.tree.where(size > 0, (rate, size, size), (1e-4, 1e-3, typical))
    first = unit, home, reading.mean
    unit, home, past_mean = optax.tree.where(fresh, first, (old.unit, old.home, old.past_mean))
    return old._replace(
        rate=jnp.where(old.grad_scale == 0, rate, old.rate),
        # Late growth may be drift along a direction that the loss ignores, and feed on itself.
        unit=jnp.maximum(unit, jnp.where(old.age < GROWN, size, 0)),
        home=home,
        past_mean=past_mean,
    )


def watched(old: BlockMemory, reading: Reading, multiplier: Array) -> BlockMemory:
    """In its youth, compares how far a block's mean moves with how far the steps ask it to."""
    real = ratio(reading.mean - old.past_mean, old.unit * jnp.maximum(multiplier, 1))
    asked = jnp.where(old.age < YOUTH, ratio(reading.chord_mean, old.unit), 0)
    past_mean = blend(old.past_mean, reading.mean, (1 + extrapolation(old)) / chord_length(old.age))
    moved = old.moved + real * asked
    return old._replace(past_mean=past_mean, moved=moved, asked=old.asked + asked**2)


def scored(slope: Array, rms: Array, trend: Array, age: Array) -> tuple[Array, Array, Array]:
    """z, a slope in units of its usual size; that size; and z's running mean."""
    rms = blend_rms(rms, slope, weight_of(age, 100))
    z = jnp.clip(ratio(slope, rms), -2, 2)
    return z, rms, blend(trend, z, 0.05)


def next_rate(memory: BlockMemory, z: Array) -> Array:
    """The push offsets the chord's greed. The leash lets no block freeze, the brake none ring."""
    leash = LEASH * jnp.log(jnp.maximum(ratio(memory.peak, memory.rate), 1))
    brake = BRAKE * relu(-memory.coherence - 0.4)
    speed = 0.09 * (1 + memory.age / 100) ** -0.35
    return memory.rate * jnp.exp(speed * (SECANT * z + PUSH + leash - brake))


def highest_rate(memory: BlockMemory, traits: Traits) -> Array:
    """A block may pass its ceiling only while it runs downhill in a nearly straight line."""
    # A head sums the steps of many small weights. An input layer is as narrow, with large ones.
    narrow = jnp.minimum(NARROW_SHARE * jnp.maximum(memory.home, traits.typical), 1)
    share = jnp.where(traits.is_narrow, narrow, jnp.where(traits.is_matrix, 1, VECTOR_SHARE))
    ceiling = CEILING * share * traits.typical * jnp.maximum(memory.unit, 1)
    speed = memory.slope_rms / (chord_length(memory.age) * decay(memory.age) * traits.reach)
    sprint = SPRINT * relu(memory.trend - 0.8) * speed
    unit = jnp.minimum(memory.unit, 1e9 * jnp.maximum(memory.home, 1))  # or it could overflow
    cap = CAP * unit * jnp.where(traits.is_narrow, 0.16 / traits.reach, 1)
    return jnp.minimum(jnp.maximum(ceiling, sprint), cap) / jnp.clip(gain(memory), 1, LARGEST_GAIN)


def renewed_age(memory: BlockMemory) -> Array:
    """While both secants run downhill the block is far from done, and grows young again."""
    evidence = relu(memory.coherence + memory.trend / 2 - 0.45)
    return memory.age + relu(memory.age - YOUTH) * jnp.expm1(-RENEWAL * evidence)


def pull(memory: BlockMemory, size: Array) -> Array:
    """A decay of what has grown beyond the first size. It fades as an estimate's error does."""
    strength = PULL * (memory.age + 1) / (memory.age + 501) / jnp.sqrt(memory.age + 100)
    relaxed = jnp.clip(1 - 1.5 * memory.trend, 0, 2)
    return strength * relaxed * ratio(relu(size - memory.home), size**2)


def learnt(old: BlockMemory, reading: Reading, traits: Traits) -> tuple[BlockMemory, Array]:
    """The memory after a gradient, which counts for at most a few usual ones, and its factor."""
    age, most = old.age * jnp.sign(old.grad_scale), SPIKE * old.grad_scale
    counted = jnp.where(most > 0, jnp.minimum(reading.grad_size, most), reading.grad_size)
    scale = blend_rms(old.grad_scale, counted, weight_of(1 + age / 3))
    # Leaning towards the present size, or a fading gradient would let the steps grow to a burst.
    per_scale = ratio((ratio(counted, scale) + GUARD) ** (1 - LEAN), reading.grad_size)
    z, *long = scored(per_scale * reading.slope, old.slope_rms, old.trend, age)
    _, *short = scored(per_scale * reading.short_slope, old.short_slope_rms, old.coherence, age)
    new = BlockMemory._make([age, scale, *long, *short, *old[6:]])
    new = new._replace(peak=jnp.where(new.trend > 0, jnp.maximum(new.peak, new.rate), new.peak))
    return new._replace(rate=jnp.minimum(next_rate(new, z), highest_rate(new, traits))), per_scale


def advance(old: BlockMemory, reading: Reading, traits: Traits, knobs: Knobs) -> tuple[Any, Pace]:
    """Without a gradient a block only ages, and under a multiplier of 0 not even that."""
    reading, size = finite(reading), root(reading.mean_sq)
    old = sized(old, reading, traits.typical)
    new, per_scale = learnt(watched(old, reading, knobs.multiplier), reading, traits)
    kept = (renewed_age(new) + 1) / (new.age + 1)  # or an old chord would be retaken too quickly
    active = (reading.grad_size != 0) & (knobs.multiplier != 0)
    busy = new._replace(age=renewed_age(new)), per_scale, kept
    new, per_scale, kept = optax.tree.where(active, busy, (old, 0.0, 1.0))
    new = new._replace(rate=jnp.minimum(new.rate, knobs.max_step / decay(new.age)))
    tau, per_size = chord_length(new.age), ratio(jnp.ones_like(size), size)
    budget = (
        jnp.ones_like(tau) if knobs.left is None else budgeted(new.age, knobs.left, traits.reach)
    )
    pace = Pace(
        per_scale,
        new.age,
        step_size(new),
        emphasis=EMPHASIS * new.age / (new.age + 400),
        per_size=per_size,
        pull=traits.is_matrix * traits.reach * pull(new, size),
        kept=kept * (1 - 1 / tau),
        retaken=extrapolation(new) / tau,
        multiplier=knobs.multiplier * budget,
    )
    return new._replace(age=new.age + jnp.sign(knobs.multiplier)), pace


def emphasis(relative_size: Array, strength: Array) -> Array:
    """A factor for each element, near 1 on average, that lets large weights move further."""
    return 1 + strength * (jnp.minimum(relative_size, 4) - 0.8)


def step(grad: Array, u: Array, theta: Array, chord: Array, pace: Pace, knobs: Knobs) -> Any:
    """Δ and the next chord. An element without a gradient is neither pulled nor carried on."""
    live = (grad != 0).astype(u.dtype)
    descent = jnp.sign(pace.per_scale) * emphasis(jnp.abs(theta) * pace.per_size, pace.emphasis) * u
    own = -pace.step_size * (descent + (knobs.weight_decay + live * pace.pull) * theta)
    chord = pace.kept * chord + own
    delta = pace.multiplier * (own + live * pace.retaken * chord)
    return jnp.clip(delta, -knobs.max_step, knobs.max_step), chord
