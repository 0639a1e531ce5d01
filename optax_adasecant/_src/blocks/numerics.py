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
    return result, (tangents[0] - result * tangents[1]) * ratio(jnp.ones_like(result), primals[1])


@jax.custom_jvp
def root(x: Array) -> Array:
    """The square root, with derivative 0 at 0."""
    return jnp.sqrt(x)


@root.defjvp
def _root_jvp(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    result = root(*primals)
    return result, tangents[0] * ratio(jnp.full_like(result, 0.5), result)


def mean(x: Array) -> Array:
    """0 for an empty block."""
    return x.sum() / max(x.size, 1)


def blend(old: Array, sample: Array, weight: ArrayLike) -> Array:
    """Moves a running mean the fraction `weight` of the way to a sample."""
    return old + weight * (sample - old)


def blend_rms(rms: Array, sample: Array, weight: ArrayLike) -> Array:
    """`blend` for a root mean square, with no square that could overflow or underflow."""
    unit = jax.lax.stop_gradient(jnp.maximum(rms, jnp.abs(sample)))
    return unit * root(blend(ratio(rms, unit) ** 2, ratio(sample, unit) ** 2, weight))


def weight_of(memory: Array, longest: float = 1000) -> Array:
    """The `blend` weight of a memory of so many steps."""
    return 1 / jnp.clip(memory, 1, longest)
