"""The published rule's step size, γ and τ, read from its state."""

import functools

import jax
import jax.numpy as jnp
from jax import Array

from optax_adasecant._src.blocks.batches import Batches
from optax_adasecant._src.blocks.layout import Layout
from optax_adasecant._src.published import rule
from optax_adasecant._src.published.transform import (
    AdasecantSettings,
    ScaleByAdasecantState,
    per_batch,
)


def block_means(batches: Batches, state: ScaleByAdasecantState) -> list[list[Array]]:
    """For each of the step size, γ and τ: each batch's mean over each of its blocks."""
    rows = batches.map(
        functools.partial(_means, settings=state.settings), per_batch(batches, state.statistics)
    )
    return [[row[field] for row in rows] for field in range(3)]


@functools.partial(jax.jit, static_argnums=0)  # one program for each shape
def _means(layout: Layout, stats: rule.Statistics, settings: AdasecantSettings) -> list[Array]:
    cap, eps, centered = (x.astype(stats.tau.dtype) for x in settings)
    step_size = rule.secant_step_size(stats, eps, centered=False)
    if stats.mean_alpha is not None:
        eq_14 = rule.secant_step_size(stats, eps, centered=True)
        step_size = jnp.where(centered != 0, eq_14, step_size)
    if stats.adagrad_sum is not None:
        step_size /= rule.adagrad_divisor(stats.adagrad_sum)
    gamma = jnp.zeros_like(step_size)
    if stats.gamma_top is not None:
        gamma = rule.mixing_weight(stats.gamma_top, stats.gamma_bottom, cap)
    return [layout.mean(x) for x in (step_size, gamma, stats.tau)]
