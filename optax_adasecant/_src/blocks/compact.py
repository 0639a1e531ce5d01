"""Narrow storage for running averages.

Rounding to nearest would drop every change below half a unit, and a slow average would stall.
These round up or down by a threshold that changes with the step, so that no change is lost on
average. All elements share it, which costs no random numbers and survives any sharding.
"""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

UNITS = 32  # of a byte in 1.0, so that it spans ±4
NOT_A_NUMBER = -128  # so that a bad gradient still shows in the update
GOLDEN = 0x9E3779B9  # 2³²/φ: its multiples fill the range more evenly than random draws do


def to_bfloat16(x: Array, step: Array) -> Array:
    bits = jax.lax.bitcast_convert_type(x.astype(jnp.float32), jnp.uint32)
    upper = (bits + _threshold(step)) >> 16 << 16
    return jax.lax.bitcast_convert_type(upper, jnp.float32).astype(jnp.bfloat16)


def to_byte(x: Array, step: Array) -> Array:
    units = jnp.floor(x * UNITS + _threshold(step).astype(x.dtype) / 2**16)
    return jnp.where(jnp.isnan(x), NOT_A_NUMBER, jnp.clip(units, -127, 127)).astype(jnp.int8)


def from_byte(units: Array, dtype: Any) -> Array:
    return jnp.where(units == NOT_A_NUMBER, jnp.nan, units.astype(dtype) / UNITS)


def _threshold(step: Array) -> Array:
    """A 16-bit number for each step."""
    return (step.astype(jnp.uint32) * jnp.uint32(GOLDEN)) >> 16
