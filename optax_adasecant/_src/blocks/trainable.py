"""The boundary between users' trees and the rules, which see only float32 or float64 arrays."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import optax

_map = functools.partial(jax.tree.map, is_leaf=lambda x: x is None)


def on_trainable_leaves(
    inner: optax.GradientTransformationExtraArgs,
) -> optax.GradientTransformationExtraArgs:
    """Runs `inner` on the floating-point leaves, widened to at least float32.

    Updates come back in the gradients' dtypes, as `optax.apply_if_finite` requires. Every other
    leaf is None to `inner` and does not move. The state is `inner`'s own.
    """

    def init(params: optax.Params) -> optax.OptState:
        return inner.init(_map(lambda p: _widened(p, p), params))

    def update(updates: Any, state: Any, params: Any = None, **extra_args: Any) -> tuple[Any, Any]:
        like = updates if params is None else params
        grads = _map(_widened, updates, like)
        seen = None if params is None else _map(lambda g, p: _widened(p, g), grads, params)
        steps, state = inner.update(grads, state, seen, **extra_args)
        return _map(_narrowed, steps, updates, like), state

    return optax.GradientTransformationExtraArgs(init, update)


def _is_real(x: Any) -> bool:
    if not hasattr(x, "dtype") and not isinstance(x, float | complex):
        return False
    dtype = getattr(x, "dtype", type(x))
    if jnp.issubdtype(dtype, jnp.complexfloating):
        raise TypeError("Complex parameters need optax.contrib.split_real_and_imaginary")
    return jnp.issubdtype(dtype, jnp.floating)


def _widened(x: Any, like: Any) -> jax.Array | None:
    if not (_is_real(x) and _is_real(like)):
        return None
    dtype = jnp.result_type(like)
    return jnp.asarray(x, dtype if dtype.itemsize >= 4 else jnp.float32)


def _narrowed(step: jax.Array | None, grad: Any, param: Any) -> Any:
    if step is not None:
        return step.astype(jnp.result_type(grad))
    if grad is None or getattr(param, "dtype", None) == jax.dtypes.float0:
        return grad
    # In the leaf's own dtype: adding a float zero would round a large integer.
    return jnp.zeros_like(param)
