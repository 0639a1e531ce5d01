"""The published rule's step size, γ and τ, read from its state."""

import jax
import jax.numpy as jnp
from jax import Array

from optax_adasecant._src.blocks.numerics import mean
from optax_adasecant._src.blocks.stacks import Blocks
from optax_adasecant._src.published import rule
from optax_adasecant._src.published.transform import (
    AdasecantSettings,
    ScaleByAdasecantState,
    present,
)


def block_means(blocks: Blocks, state: ScaleByAdasecantState) -> tuple[Array, ...]:
    """Each block's mean step size, γ and τ."""
    statistics = rule.Statistics(*present(blocks.join, state.statistics))
    # Under `nnx.Optimizer`, each is wrapped in a variable.
    return blocks.map(_means, statistics, AdasecantSettings(*jax.tree.leaves(state.settings)))


def _means(stats: rule.Statistics, settings: AdasecantSettings) -> tuple[Array, ...]:
    cap, eps, centered = settings
    step_size = rule.secant_step_size(stats, eps, centered=False)
    if stats.mean_alpha is not None:
        eq_14 = rule.secant_step_size(stats, eps, centered=True)
        step_size = jnp.where(centered != 0, eq_14, step_size)
    if stats.adagrad_sum is not None:
        step_size /= rule.adagrad_divisor(stats.adagrad_sum)
    gamma = jnp.zeros_like(step_size)
    if stats.gamma_top is not None:
        gamma = rule.mixing_weight(stats.gamma_top, stats.gamma_bottom, cap)
    return mean(step_size), mean(gamma), mean(stats.tau)
