"""`adasecant` in one pass over its twelve arrays, for CPUs, where XLA makes a pass for each.

It has the library's state, so a run may switch between the two. A test holds them together.
"""

from typing import Any

import jax
import jax.numpy as jnp
import optax

import optax_adasecant
from benchmarks.paper import native

FIELDS = (
    "last_grad",
    "mean_grad",
    "mean_grad_sq",
    "mean_alpha",
    "mean_alpha_sq",
    "mean_delta",
    "mean_delta_sq",
    "mean_alpha_delta",
    "gamma_top",
    "gamma_bottom",
    "adagrad_sum",
    "tau",
)


def adasecant(
    gamma_cap: Any = 1.8, variance_reduction_start: Any = 0, eps: Any = 1e-6
) -> optax.GradientTransformation:
    """For float32 parameters."""

    def update(updates: Any, state: Any, params: Any = None) -> tuple[Any, Any]:
        rule, *rest = state
        cap = jnp.where(rule.count >= variance_reduction_start, gamma_cap, 0)
        results = jax.tree.map(
            lambda grad, *statistics: _advance(grad, statistics, cap, eps),
            updates,
            *(getattr(rule.statistics, name) for name in FIELDS),
        )
        steps, *new = jax.tree.transpose(jax.tree.structure(updates), None, results)
        statistics = rule.statistics._replace(**dict(zip(FIELDS, new, strict=True)))
        return steps, (rule._replace(count=rule.count + 1, statistics=statistics), *rest)

    return optax.GradientTransformation(optax_adasecant.adasecant().init, update)


def _advance(grad: jax.Array, statistics: tuple[jax.Array, ...], cap: Any, eps: Any) -> Any:
    # Scaled up before it is squared: a fitted batch's gradient can be tiny.
    norm = jnp.sqrt(jnp.sum((grad * 2.0**32) ** 2)) * 2.0**-32
    settings = jnp.array([jnp.where(norm == 0, 0, 1 / norm), cap, eps], jnp.float32)
    arrays = (grad, *statistics)
    in_place = {1 + index: index for index in range(len(arrays))}
    call = jax.ffi.ffi_call(native.load("fused"), arrays, input_output_aliases=in_place)
    return call(settings, *arrays)
