"""The boundary between users' trees and the rules, which see only float32 or float64 arrays."""

from typing import Any

import jax
import jax.numpy as jnp
import optax


def on_trainable_leaves(
    inner: optax.GradientTransformation,
) -> optax.GradientTransformationExtraArgs:
    """Runs `inner` on the floating-point leaves, widened to at least float32.

    Updates come back in the parameters' dtypes, or in the gradients' if no parameters are passed.
    Every other leaf is None to `inner` and does not move. The state is `inner`'s own.
    """
    wrapped = optax.with_extra_args_support(inner)

    def init(params: optax.Params) -> optax.OptState:
        return wrapped.init(_map(lambda p: _widened(p) if _is_real(p) else None, params))

    def update(
        updates: optax.Updates,
        state: optax.OptState,
        params: optax.Params | None = None,
        **extra_args: Any,
    ) -> tuple[optax.Updates, optax.OptState]:
        like = updates if params is None else params
        grads = _map(_gradient, updates, like)
        seen = None if params is None else _map(_parameter, grads, params)
        if params is not None and (loss := extra_args.get("obj_fn")) is not None:
            extra_args["obj_fn"] = lambda part: loss(_map(_restored, part, params))
        steps, state = wrapped.update(grads, state, seen, **extra_args)
        return _map(_narrowed, steps, updates, like), state

    return optax.GradientTransformationExtraArgs(init, update)


def _map(function: Any, tree: Any, *rest: Any) -> Any:
    return jax.tree.map(function, tree, *rest, is_leaf=lambda x: x is None)


def _is_real(x: Any) -> bool:
    if not hasattr(x, "dtype") and not isinstance(x, float | complex):
        return False
    dtype = getattr(x, "dtype", type(x))
    if jnp.issubdtype(dtype, jnp.complexfloating):
        raise TypeError(
            "Complex parameters need the optimizer wrapped in "
            "optax.contrib.split_real_and_imaginary."
        )
    return jnp.issubdtype(dtype, jnp.floating)


def _widened(x: Any, like: Any = None) -> jax.Array:
    dtype = jnp.result_type(x if like is None else like)
    return jnp.asarray(x, dtype if dtype.itemsize >= 4 else jnp.float32)


def _gradient(grad: Any, param: Any) -> jax.Array | None:
    return _widened(grad, param) if _is_real(grad) and _is_real(param) else None


def _parameter(grad: jax.Array | None, param: Any) -> jax.Array | None:
    return None if grad is None else _widened(param)


def _restored(part: jax.Array | None, param: Any) -> Any:
    return param if part is None else part.astype(jnp.result_type(param))


def _narrowed(step: jax.Array | None, grad: Any, param: Any) -> Any:
    if step is not None:
        return step.astype(jnp.result_type(param))
    if grad is None or getattr(param, "dtype", None) == jax.dtypes.float0:
        return grad
    # In the leaf's own dtype: adding a float zero would round a large integer.
    return jnp.zeros_like(param)
