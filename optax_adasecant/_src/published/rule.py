"""The published rule on one array. Equation numbers are those of arXiv:1412.7419."""

from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from optax_adasecant._src.blocks.numerics import blend, ratio, root

GRADIENT_DECAY = 0.95
MAX_STEP_SIZE = 25.0
FRESH_MEMORY = 2.2
MEMORY_RANGE = (1.5, 1e8)
MEMORY_GUARD = 1e-7
OUTLIER_DEVIATIONS = 2


class Statistics(NamedTuple):
    """What the rule remembers of each parameter. A field that no stage in use needs is None.

    g is the normalised gradient, α its change, and Δ the proposed step, with the descent sign.
    """

    last_grad: Any  # g one step ago
    last_delta: Any  # Δ one step ago, for exact curvature
    mean_grad: Any  # E[g]
    mean_grad_sq: Any  # E[g²]
    mean_alpha: Any  # E[α]
    mean_alpha_sq: Any  # E[α²]
    mean_delta: Any  # E[Δ]
    mean_delta_sq: Any  # E[Δ²]
    mean_alpha_delta: Any  # E[αΔ]
    gamma_top: Any  # the numerator of γ²
    gamma_bottom: Any  # the denominator of γ²
    adagrad_sum: Any  # Σ g̃²
    tau: Any  # τ, the length of the averages' memory in steps


def mixing_weight(top: Array, bottom: Array, cap: ArrayLike) -> Array:
    """γ, Eq 12 in root-mean-square form."""
    return root(ratio(jnp.minimum(top, jnp.square(cap) * bottom), bottom))


def mixing_evidence(grad: Array, change: Array, mean_grad: Array) -> tuple[Array, Array]:
    """One sample each of the numerator and the denominator of γ²."""
    last_deviation = (grad - change) - mean_grad
    return (change * last_deviation) ** 2, ((grad - mean_grad) * last_deviation) ** 2


def reduce_variance(grad: Array, mean_grad: Array, gamma: Array) -> Array:
    """g̃, Eq 7."""
    return (grad + gamma * mean_grad) / (1 + gamma)


def secant_step_size(stats: Statistics, eps: ArrayLike, centered: bool) -> Array:
    """η: Eq 15, or Eq 14 if `centered`."""
    cross = stats.mean_alpha_delta
    if centered:
        cross = cross - stats.mean_alpha * stats.mean_delta
    curvature = stats.mean_alpha_sq + eps
    eta = root((stats.mean_delta_sq + eps) / curvature) - cross / curvature
    return jnp.clip(eta, 0, MAX_STEP_SIZE)


def adagrad_divisor(adagrad_sum: Array) -> Array:
    """Eq 19: Adagrad, thresholded so that it only ever shortens a step."""
    return jnp.maximum(root(adagrad_sum), 1)


def next_memory(tau: Array, mean_delta: Array, mean_delta_sq: Array) -> Array:
    """Eq 17: the memory is short while the steps agree, and grows while they cancel."""
    return (1 - mean_delta**2 / (mean_delta_sq + MEMORY_GUARD)) * tau + 1


def is_outlier(x: Array, mean: Array, mean_sq: Array) -> Array:
    """Section 5.2."""
    return (x - mean) ** 2 > OUTLIER_DEVIATIONS**2 * jnp.maximum(mean_sq - mean**2, 0)


def advance(
    grad: Array,
    alpha: Array | None,
    old: Statistics,
    gamma_cap: ArrayLike,
    eps: ArrayLike,
    centered: bool,
    share: Array,
) -> tuple[Array, Statistics]:
    """Returns Δ and the new statistics, from a normalised gradient.

    A stage runs if `old` holds its statistics. `alpha` defaults to the gradient's change.
    `share` is how much this step counts in the averages: 1, or 0 to leave them as they are.
    """
    weight, gradient_weight = share / old.tau, share * (1 - GRADIENT_DECAY)

    def track(mean: Array | None, sample: Array, weight: Array = weight) -> Any:
        """Eq 16."""
        return None if mean is None else blend(mean, sample, weight)

    change: Array = grad if old.last_grad is None else grad - old.last_grad
    alpha = change if alpha is None else alpha
    new = old._replace(
        last_grad=None if old.last_grad is None else grad,
        mean_grad=track(old.mean_grad, grad, gradient_weight),
        mean_grad_sq=track(old.mean_grad_sq, grad**2, gradient_weight),
        mean_alpha=track(old.mean_alpha, alpha),
        mean_alpha_sq=track(old.mean_alpha_sq, alpha**2),
    )

    tau = next_memory(old.tau, old.mean_delta, old.mean_delta_sq)
    if old.mean_grad_sq is not None:
        surprised = is_outlier(grad, new.mean_grad, new.mean_grad_sq)
        surprised |= is_outlier(alpha, new.mean_alpha, new.mean_alpha_sq)
        tau = jnp.where(surprised, FRESH_MEMORY, tau)
    new = new._replace(tau=jnp.clip(tau, *MEMORY_RANGE))

    direction = grad
    if old.gamma_top is not None:
        gamma = mixing_weight(old.gamma_top, old.gamma_bottom, gamma_cap)
        direction = reduce_variance(grad, new.mean_grad, gamma)
        top, bottom = mixing_evidence(grad, change, new.mean_grad)
        new = new._replace(
            gamma_top=track(old.gamma_top, top), gamma_bottom=track(old.gamma_bottom, bottom)
        )

    delta = -secant_step_size(new, eps, centered) * direction
    if old.adagrad_sum is not None:
        new = new._replace(adagrad_sum=old.adagrad_sum + direction**2)
        delta = delta / adagrad_divisor(new.adagrad_sum)

    return delta, new._replace(
        mean_delta=track(old.mean_delta, delta),
        mean_delta_sq=track(old.mean_delta_sq, delta**2),
        mean_alpha_delta=track(old.mean_alpha_delta, alpha * delta),
        last_delta=None if old.last_delta is None else delta,
    )
