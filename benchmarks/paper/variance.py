"""Measures how much of the gradient's variance Adasecant's mixing removes (Eq 8)."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax

from optax_adasecant import scale_by_adasecant
from optax_adasecant._src.published.rule import mixing_weight, reduce_variance

GAMMA_CAP = 1.8
WARM_UP_STEPS = 100


class Sums(NamedTuple):
    """Sums over steps, for each parameter."""

    steps: jax.Array
    grad: jax.Array
    grad_sq: jax.Array
    mixed: jax.Array
    mixed_sq: jax.Array
    gamma: jax.Array
    shrinkage: jax.Array  # 1 / (1 + γ)²


class ProbeState(NamedTuple):
    rule: Any
    sums: Sums


def probe() -> optax.GradientTransformation:
    """Runs the rule but leaves the parameters still, so that only noise moves the gradient."""
    rule = scale_by_adasecant(gamma_cap=GAMMA_CAP)

    def init(params: optax.Params) -> ProbeState:
        zeros = jnp.zeros(optax.tree.size(params))
        return ProbeState(rule.init(params), Sums(*[zeros] * len(Sums._fields)))

    def update(updates: Any, state: Any, params: Any = None) -> tuple[Any, ProbeState]:
        old, (_, new) = state.rule, rule.update(updates, state.rule, params)
        gamma = mixing_weight(_flat(old, "gamma_top"), _flat(old, "gamma_bottom"), GAMMA_CAP)
        grad = _flat(new, "last_grad")
        mixed = reduce_variance(grad, _flat(new, "mean_grad"), gamma)
        sample = Sums(jnp.ones_like(grad), grad, grad**2, mixed, mixed**2, gamma, (1 + gamma) ** -2)
        is_warm = optax.tree.get(new, "count") > WARM_UP_STEPS
        sums = jax.tree.map(lambda total, x: total + is_warm * x, state.sums, sample)
        return optax.tree.zeros_like(updates), ProbeState(new, sums)

    return optax.GradientTransformation(init, update)


def summarize(state: Any) -> dict[str, float]:
    """The factor by which the total variance fell, and the one that Eq 8 gives for the same γ."""
    mean = Sums(*(total / state.sums.steps for total in state.sums))
    before, after = mean.grad_sq - mean.grad**2, mean.mixed_sq - mean.mixed**2
    total = float(before.sum())
    return {
        "measured": total / float(after.sum()),
        "predicted": total / float((before * mean.shrinkage).sum()),
        "gamma": float((before * mean.gamma).sum()) / total,
    }


def _flat(state: Any, statistic: str) -> jax.Array:
    return jnp.concatenate([x.ravel() for x in jax.tree.leaves(optax.tree.get(state, statistic))])
