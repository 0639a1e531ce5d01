"""The boundary between users' trees and the rules, which see only float32 or float64 arrays."""

import traceback
from collections.abc import Callable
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

    An `obj_fn` becomes a function of the leaves that `inner` sees. `optax.masked` and `partition`
    withhold the others, so there they come from the extra argument `all_params`.
    """
    wrapped = optax.with_extra_args_support(inner)

    def init(params: optax.Params) -> optax.OptState:
        return wrapped.init(_map(lambda p: _widened(p) if _is_real(p) else None, params))

    def update(
        updates: optax.Updates,
        state: optax.OptState,
        params: optax.Params | None = None,
        *,
        all_params: optax.Params | None = None,
        **extra_args: Any,
    ) -> tuple[optax.Updates, optax.OptState]:
        like = updates if params is None else params
        grads = _map(_gradient, updates, like)
        seen = None if params is None else _map(_parameter, grads, params)
        if params is not None and (loss := extra_args.get("obj_fn")) is not None:
            extra_args["obj_fn"] = _of_part(loss, params if all_params is None else all_params)
        steps, state = wrapped.update(grads, state, seen, **extra_args)
        return _map(_narrowed, steps, updates, updates if _may_be_skipped() else like), state

    return optax.GradientTransformationExtraArgs(init, update)


def _map(function: Any, tree: Any, *rest: Any) -> Any:
    return jax.tree.map(function, tree, *rest, is_leaf=lambda x: x is None)


def _may_be_skipped() -> bool:
    """Whether `optax.apply_if_finite` or one of its kin is calling.

    They put the update in a `lax.cond` beside zeros like the gradients, so its dtypes must be the
    gradients'. Nothing in the arguments tells of it.
    """
    callers = (frame.f_globals.get("__name__") for frame, _ in traceback.walk_stack(None))
    return optax.apply_if_finite.__module__ in callers


def _of_part(loss: Callable[[Any], jax.Array], params: Any) -> Callable[[Any], jax.Array]:
    """The loss as a function of some leaves, with the others held as they are in `params`."""

    def part_loss(part: Any) -> jax.Array:
        whole = jax.tree.map(_restored, part, params, is_leaf=_is_absent)
        try:
            return loss(whole)
        except Exception as error:
            if not any(map(_is_masked, jax.tree.leaves(params, is_leaf=_is_masked))):
                raise
            raise ValueError(
                "obj_fn failed on parameters of which optax.masked or optax.partition withholds "
                "some: call update(grads, state, params, obj_fn=loss, all_params=params)"
            ) from error

    return part_loss


def _is_masked(x: Any) -> bool:
    return isinstance(x, optax.MaskedNode)


def _is_absent(x: Any) -> bool:
    return x is None or _is_masked(x)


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


def _restored(part: Any, param: Any) -> Any:
    return param if _is_absent(part) else part.astype(jnp.result_type(param))


def _narrowed(step: jax.Array | None, grad: Any, param: Any) -> Any:
    if step is not None:
        return step.astype(jnp.result_type(param))
    if grad is None or getattr(param, "dtype", None) == jax.dtypes.float0:
        return grad
    # In the leaf's own dtype: adding a float zero would round a large integer.
    return jnp.zeros_like(param)
