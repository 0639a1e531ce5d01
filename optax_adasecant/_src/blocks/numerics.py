"""Arithmetic that stays finite at zero, under `jax.grad` too, yet never hides a NaN."""

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

# Gradients arrive normalised, so this is relative. Far smaller, and squares underflow first.
GUARD = 1e-12


@jax.custom_jvp
def ratio(top: Array, bottom: Array) -> Array:
    """`top / bottom`, and 0 where `bottom` is 0, or subnormal, which only a CPU takes for 0."""
    vanishes = jnp.abs(bottom) < jnp.finfo(jnp.result_type(bottom)).tiny
    return top / jnp.where(vanishes, jnp.inf, bottom)


@ratio.defjvp
def _ratio_jvp(primals: tuple[Array, Array], tangents: tuple[Array, Array]) -> tuple[Array, Array]:
    # The stock rule squares the denominator, which underflows long before the ratio does.
    result = ratio(*primals)
    return result, (tangents[0] - result * tangents[1]) * reciprocal(primals[1])


def reciprocal(x: Array) -> Array:
    """`1 / x`, and 0 at 0."""
    return ratio(jnp.ones_like(x), x)


@jax.custom_jvp
def root(x: Array) -> Array:
    """The square root, with derivative 0 at 0."""
    return jnp.sqrt(x)


@root.defjvp
def _root_jvp(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    result = root(*primals)
    return result, tangents[0] * ratio(jnp.full_like(result, 0.5), result)


def blend(mean: Array, sample: Array, weight: ArrayLike) -> Array:
    """Moves a running mean the fraction `weight` of the way to a sample."""
    return mean + weight * (sample - mean)


def blend_rms(rms: Array, sample: Array, weight: ArrayLike) -> Array:
    """`blend` for a root mean square, with no square that could overflow or underflow."""
    unit = jax.lax.stop_gradient(jnp.maximum(rms, jnp.abs(sample)))
    return unit * root(blend(ratio(rms, unit) ** 2, ratio(sample, unit) ** 2, weight))


def unbiased_weight(decay: ArrayLike, step: Array) -> Array:
    """The `blend` weight of a bias-corrected moving average at step 1, 2, …"""
    decay = jnp.asarray(decay, step.dtype)
    return jnp.where(step <= 1, 1, (1 - decay) / (1 - decay**step))


def growing_weight(age: Array, growth: float) -> Array:
    """The `blend` weight of a memory that gains a step for every `growth`, up to 1,000."""
    return 1 / jnp.minimum(1 + age / growth, 1000)
