"""Steps for parameters that are held in 16 bits.

Adding a step rounds the sum to the nearest number that the dtype holds. In bfloat16 a step below
0.2 to 0.4% of the weight is thereby lost, however often it is taken.
"""

from typing import Any

import jax
import jax.numpy as jnp
import optax
from jax import Array

SCRAMBLERS = 0x9E3779B9, 0x85EBCA6B  # large odd numbers with no pattern in their bits


def without_lost_steps(
    inner: optax.GradientTransformationExtraArgs,
) -> optax.GradientTransformationExtraArgs:
    """Sends each 16-bit parameter to a neighbour of its target, so that on average it lands on it.

    `inner` returns the final steps, and has a `count` in its state. The state is `inner`'s own.
    """

    def update(
        updates: optax.Updates,
        state: optax.OptState,
        params: optax.Params | None = None,
        **extra_args: Any,
    ) -> tuple[optax.Updates, optax.OptState]:
        steps, state = inner.update(updates, state, params, **extra_args)
        if params is None or not any(map(_is_narrow, jax.tree.leaves(params))):
            return steps, state
        _, count = optax.tree.get_all_with_path(state, "count")[0]

        def rounded(step: Any, param: Any) -> Any:
            return (
                _whole_units(step, param, count) if step is not None and _is_narrow(param) else step
            )

        return jax.tree.map(rounded, steps, params, is_leaf=lambda x: x is None), state

    return optax.GradientTransformationExtraArgs(inner.init, update)


def _is_narrow(param: Any) -> bool:
    return getattr(param, "dtype", None) in (jnp.bfloat16, jnp.float16)


@jax.jit  # traced once for each shape
def _whole_units(step: Array, param: Array, count: Array) -> Array:
    """The step, rounded up or down to whole units in the last place of the weight it leads to."""
    wide, weight = jax.lax.stop_gradient((step.astype(jnp.float32), param.astype(jnp.float32)))
    unit = _last_place(weight + wide, param.dtype)
    # In units and from the weight's own fraction, as `weight + wide` would round a tiny step away.
    fraction = weight / unit - jnp.floor(weight / unit)
    units = jnp.floor(fraction + wide / unit + _threshold(param, count)) - fraction
    change = jnp.where(jnp.isfinite(units) & (wide != 0), units * unit - wide, 0)
    return (step.astype(jnp.float32) + change).astype(step.dtype)


def _last_place(x: Array, dtype: Any) -> Array:
    """The gap between the numbers of `dtype` around a float32."""
    exponent_bits = jax.lax.bitcast_convert_type(x, jnp.uint32) & jnp.uint32(0x7F800000)
    power, info = jax.lax.bitcast_convert_type(exponent_bits, jnp.float32), jnp.finfo(dtype)
    return jnp.maximum(power, float(info.tiny)) * float(info.eps)


def _threshold(param: Array, count: Array) -> Array:
    """A number in [0, 1), hashed from the weight and the step count.

    It needs no key or index, so it is the same however the weights are stacked or sharded.
    """
    bits = jax.lax.bitcast_convert_type(param, jnp.uint16).astype(jnp.uint32)
    mixed = bits ^ (count.astype(jnp.uint32) * jnp.uint32(SCRAMBLERS[0]))
    for factor in SCRAMBLERS:
        mixed = (mixed ^ (mixed >> 16)) * jnp.uint32(factor)
    return (mixed >> 10).astype(jnp.float32) / 2**22
