"""One block's update: what goes before and after the paper's equations."""

import dataclasses
import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from optax_adasecant._src.blocks.numerics import blend_rms, mean, ratio, root
from optax_adasecant._src.published.rule import Statistics, advance

NOT_AVERAGES = "last_grad", "last_delta", "tau"
# On a CPU, XLA copies an array unless it is overwritten after the loops that read it.
OVERWRITTEN_AFTER = {
    "last_grad": "mean_alpha_sq",
    "tau": "mean_alpha_sq",
    "mean_delta": "tau",
    "mean_delta_sq": "tau",
    "gamma_top": "delta",
    "gamma_bottom": "delta",
}


class Inputs(NamedTuple):
    grad: Array
    curvature: Array | None  # the Hessian times the last step, for exact curvature
    running_rms: Array | None  # of the gradient, if `norm_decay` is set
    norm_weight: Array | None  # of this gradient in `running_rms`
    gamma_cap: Array
    eps: Array
    one: Array  # 1, once it is this block's turn


@dataclasses.dataclass(frozen=True)
class Step:
    """Equal settings compare equal, and so are compiled once."""

    normalize: bool
    centered: bool

    def __call__(self, inputs: Inputs, old: Statistics) -> tuple[Array, Array | None, Statistics]:
        """Returns −Δ, the running size and the statistics.

        A block with no gradient is idle: it stands still and keeps what it remembers. The
        equations alone would take the calm for a flat loss, and coast on the mean gradient.
        """
        grad, curvature, running_rms, norm_weight, cap, eps, one = inputs
        size = one * _rms(grad)
        # CPUs flush subnormal numbers to zero. Elsewhere their reciprocals would overflow.
        idle = size < jnp.finfo(grad.dtype).tiny
        if running_rms is not None and norm_weight is not None:
            blended = blend_rms(running_rms, size, jnp.where(running_rms == 0, 1, norm_weight))
            size = running_rms = jnp.where(idle, running_rms, blended)
        scale = _per_norm(jnp.where(idle, 0, size), grad.size) if self.normalize else ~idle
        scale = scale.astype(grad.dtype)

        alpha = None if curvature is None else curvature * scale
        share = (scale != 0).astype(grad.dtype)
        # Without a gradient, and with γ capped at 0, the equations give no step.
        delta, new = advance(grad * scale, alpha, old, share * cap, eps, self.centered, share)
        return -delta, running_rms, _in_place(_kept_where(scale == 0, old, new), delta)


def unbiased_weight(decay: ArrayLike, count: Array, dtype: Any) -> Array:
    """The `blend` weight of a bias-corrected moving average at update 1, 2, …"""
    decay = jnp.asarray(decay, dtype)
    return jnp.where(count <= 1, 1, (1 - decay) / (1 - decay ** count.astype(dtype)))


def _rms(x: Array) -> Array:
    """At any scale that the dtype can hold."""
    unit = jax.lax.stop_gradient(jnp.max(jnp.abs(x), initial=0))
    return unit * root(mean(ratio(x, unit) ** 2))


def _per_norm(rms: Array, count: int) -> Array:
    """One over the norm of `count` elements, which is never formed because it may overflow."""
    return ratio(jnp.full_like(rms, 1 / math.sqrt(max(count, 1))), rms)


def _kept_where(idle: Array, old: Statistics, new: Statistics) -> Statistics:
    names = (name for name in NOT_AVERAGES if getattr(old, name) is not None)
    return new._replace(**{x: jnp.where(idle, getattr(old, x), getattr(new, x)) for x in names})


def _in_place(new: Statistics, delta: Array) -> Statistics:
    """The same values, in an order that lets XLA write each over its predecessor.

    XLA keeps a comparison that is never true, and so the order; LLVM then folds it away. Without
    this, a whole step of four layers of 1,024² at batch 32 takes 1.9 times as long on a CPU.
    """
    arrays = new._asdict() | {"delta": delta}
    for name, reader in OVERWRITTEN_AFTER.items():
        if arrays[name] is not None:
            arrays[name] = jnp.where(arrays[reader] < -jnp.inf, 0, arrays[name])
    return Statistics(*(arrays[name] for name in Statistics._fields))
