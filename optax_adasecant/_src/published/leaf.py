"""One leaf's update: what goes before and after the paper's equations."""

import functools
import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from optax_adasecant._src.blocks.layout import Layout
from optax_adasecant._src.blocks.numerics import blend_rms, ratio
from optax_adasecant._src.blocks.ordering import after
from optax_adasecant._src.published.rule import Statistics, advance

NOT_AVERAGES = "last_grad", "last_delta", "tau"
# XLA copies an array unless it is overwritten after the loops that read it.
OVERWRITTEN_AFTER = {
    "last_grad": "mean_alpha_sq",
    "tau": "mean_alpha_sq",
    "mean_delta": "tau",
    "mean_delta_sq": "tau",
    "gamma_top": "delta",
    "gamma_bottom": "delta",
}


class Leaf(NamedTuple):
    grad: Array
    curvature: Array | None  # the Hessian times the last step, for exact curvature
    running_rms: Array | None  # of each block's gradient, if `norm_decay` is set
    statistics: Statistics


class Numbers(NamedTuple):
    """What all leaves share."""

    gamma_cap: Array
    eps: Array
    norm_weight: Array | None  # of this gradient in `running_rms`


@functools.partial(jax.jit, static_argnames=("layout", "normalize", "centered"))  # once a shape
def update_leaf(
    layout: Layout, leaf: Leaf, numbers: Numbers, one: Array, *, normalize: bool, centered: bool
) -> tuple[Array, Array | None, Statistics]:
    """Returns −Δ, the running size and the statistics. The leaf's turn comes when `one` is ready.

    A block with no gradient is idle: it stands still and keeps what it remembers. The equations
    alone would read the calm as a flat loss, and coast on the mean gradient at their longest step.
    """
    grad, curvature, running_rms, old = leaf
    cap, eps, norm_weight, one = jax.tree.map(lambda x: x.astype(grad.dtype), (*numbers, one))

    size = one * layout.rms(grad)
    # CPUs flush subnormal numbers to zero. Elsewhere their reciprocals would overflow.
    idle = size < jnp.finfo(grad.dtype).tiny
    if running_rms is not None:
        blended = blend_rms(running_rms, size, jnp.where(running_rms == 0, 1, norm_weight))
        size = running_rms = jnp.where(idle, running_rms, blended)
    scale = _per_norm(jnp.where(idle, 0, size), layout.block_size) if normalize else ~idle
    scale = scale.astype(grad.dtype)

    alpha = None if curvature is None else curvature * scale
    share = (scale != 0).astype(grad.dtype)
    # Without a gradient, and with γ capped at 0, the equations give no step.
    delta, new = advance(grad * scale, alpha, old, share * cap, eps, centered, share)
    return -delta, running_rms, _in_place(_kept_where(scale == 0, old, new), delta)


def _per_norm(rms: Array, count: int) -> Array:
    """One over the norm of `count` elements, which is never formed because it may overflow."""
    return ratio(jnp.full_like(rms, 1 / math.sqrt(max(count, 1))), rms)


def _kept_where(idle: Array, old: Statistics, new: Statistics) -> Statistics:
    names = (name for name in NOT_AVERAGES if getattr(old, name) is not None)
    return new._replace(**{x: jnp.where(idle, getattr(old, x), getattr(new, x)) for x in names})


def _in_place(new: Statistics, delta: Array) -> Statistics:
    """The same values, in an order that lets XLA write each over its predecessor."""
    arrays = new._asdict() | {"delta": delta}
    for name, reader in OVERWRITTEN_AFTER.items():
        if arrays[name] is not None:
            arrays[name] = after(arrays[reader], arrays[name])
    return Statistics(*(arrays[name] for name in Statistics._fields))
