"""The change in gradient along a step, from a Hessian-vector product."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import optax

from optax_adasecant._src.blocks.checks import require_params

Loss = Callable[[optax.Params], jax.Array]


def curvature_along(step: optax.Updates, loss: Loss | None, params: Any) -> optax.Updates:
    """The Hessian of the loss times a step."""
    params = require_params(params, "exact_curvature")
    if loss is None:
        raise ValueError(
            "exact_curvature needs the loss: call update(grads, state, params, obj_fn=loss)"
        )
    return jax.jvp(jax.grad(loss), (params,), (step,))[1]


def with_partial_loss(
    inner: optax.GradientTransformationExtraArgs,
) -> optax.GradientTransformationExtraArgs:
    """Makes an `obj_fn` a function of the trainable leaves alone, as the rule sees no others.

    `optax.masked` and `partition` withhold some, so there they come from `all_params`.
    """

    def update(
        updates: Any, state: Any, params: Any = None, *, all_params: Any = None, **extra_args: Any
    ) -> tuple[Any, Any]:
        if params is not None and (loss := extra_args.get("obj_fn")) is not None:
            extra_args["obj_fn"] = _of_part(loss, params if all_params is None else all_params)
        return inner.update(updates, state, params, **extra_args)

    return optax.GradientTransformationExtraArgs(inner.init, update)


def _of_part(loss: Loss, params: Any) -> Loss:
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


def _restored(part: Any, param: Any) -> Any:
    return param if _is_absent(part) else part.astype(jnp.result_type(param))
