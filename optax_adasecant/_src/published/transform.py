"""Adasecant as published, as an Optax transformation."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array
from jax.typing import ArrayLike

from optax_adasecant._src.blocks.checks import check_range, check_rate_and_decay
from optax_adasecant._src.blocks.layout import PerLeaf
from optax_adasecant._src.blocks.meshes import partitioned_freely
from optax_adasecant._src.blocks.rounding import without_lost_steps
from optax_adasecant._src.blocks.stacks import Blocks
from optax_adasecant._src.blocks.trainable import on_trainable_leaves
from optax_adasecant._src.published.block import Inputs, Step, unbiased_weight
from optax_adasecant._src.published.curvature import Loss, curvature_along, with_partial_loss
from optax_adasecant._src.published.rule import FRESH_MEMORY, Statistics
from optax_adasecant._src.published.turns import in_turns

# Stacking copies each of twelve statistics twice, which only pays for tiny leaves.
STACK_BELOW = 2**12


class AdasecantSettings(NamedTuple):
    """The settings of the last update, without which η and γ cannot be read from a state."""

    last_gamma_cap: Array  # 0 until variance reduction starts
    last_eps: Array
    last_centered: Array


class ScaleByAdasecantState(NamedTuple):
    """State of `scale_by_adasecant`."""

    count: Array  # pyright: ignore[reportIncompatibleMethodOverride]
    statistics: Statistics  # each field is a tree like the parameters, or None
    grad_rms: Array | None  # each block's running gradient size, if `norm_decay` is set
    settings: AdasecantSettings


def scale_by_adasecant(
    *,
    gamma_cap: ArrayLike = 1.8,
    variance_reduction_start: ArrayLike = 0,
    eps: ArrayLike = 1e-6,
    norm_decay: ArrayLike | None = None,
    centered: bool = False,
    exact_curvature: bool = False,
    block_normalization: bool = True,
    variance_reduction: bool = True,
    outlier_detection: bool = True,
    adagrad: bool = True,
    stacked_axes: PerLeaf = None,
) -> optax.GradientTransformationExtraArgs:
    """Rescales gradients by Adasecant's per-element step sizes, keeping their sign.

    Each step size is a secant: the running size of the steps over that of the changes in gradient
    that came with them. A stage that is switched off keeps no state.

    Args:
        gamma_cap: The most weight that the mean gradient gets beside the present one.
        variance_reduction_start: How many updates pass before the mean gradient is mixed in.
        eps: Added to both sides of the secant. Under minibatch noise the steps settle near its
            square root, so it acts as a learning rate.
        norm_decay: If set, blocks are divided by a running gradient norm with this decay, not by
            each step's own. 0.99 helps with very small batches.
        centered: Use the covariance of Eq 14 in place of the plain product of Eq 15.
        exact_curvature: Take the change in gradient from a Hessian-vector product. `update` then
            needs `params` and `obj_fn`, the minibatch's loss as a function of the parameters.
            Inside `optax.partition` or `optax.masked` it also needs `all_params=params`.
        block_normalization: Scale each block's gradient to unit norm.
        variance_reduction: Mix each gradient with its running mean.
        outlier_detection: Shorten the averages' memory when a gradient is far from its mean.
        adagrad: Divide steps by the thresholded Adagrad sum.
        stacked_axes: The axes along which arrays stack several layers, each a block of its own.

    Reference:
        Gulcehre, Moczulski and Bengio, "ADASECANT: Robust Adaptive Secant Method for Stochastic
        Gradient", arXiv:1412.7419.
    """
    check_range("gamma_cap", gamma_cap)
    check_range("variance_reduction_start", variance_reduction_start)
    check_range("eps", eps, above_low=True)
    check_range("norm_decay", norm_decay, 0, 1)
    if norm_decay is not None and not block_normalization:
        raise ValueError("norm_decay has no effect without block_normalization")
    needed = {
        "last_grad": variance_reduction or not exact_curvature,
        "last_delta": exact_curvature,
        "mean_grad": variance_reduction or outlier_detection,
        "mean_grad_sq": outlier_detection,
        "mean_alpha": outlier_detection or centered,
        "gamma_top": variance_reduction,
        "gamma_bottom": variance_reduction,
        "adagrad_sum": adagrad,
    }

    def settings_at(count: Array, dtype: Any) -> AdasecantSettings:
        started = count >= jnp.asarray(variance_reduction_start, jnp.int32)
        cap = jnp.where(started, jnp.asarray(gamma_cap, dtype), 0)
        return AdasecantSettings(cap, jnp.array(eps, dtype), jnp.array(centered, dtype))

    def init(params: optax.Params) -> Any:
        def start(name: str) -> Any:
            value = FRESH_MEMORY if name == "tau" else 0
            return optax.tree.full_like(params, value) if needed.get(name, True) else None

        blocks, count = Blocks.of(params, stacked_axes), jnp.zeros([], jnp.int32)
        return ScaleByAdasecantState(
            count=count,
            statistics=Statistics(*map(start, Statistics._fields)),
            grad_rms=None if norm_decay is None else blocks.zeros(),
            settings=settings_at(count, blocks.dtype),
        )

    def update(
        updates: optax.Updates,
        state: Any,
        params: optax.Params | None = None,
        *,
        obj_fn: Loss | None = None,
        **extra_args: Any,
    ) -> tuple[optax.Updates, Any]:
        del extra_args
        if not jax.tree.leaves(state.statistics.tau):
            return updates, state._replace(count=optax.safe_increment(state.count))
        settings = settings_at(state.count, state.settings.last_eps.dtype)
        curvature = None
        if exact_curvature:
            curvature = curvature_along(state.statistics.last_delta, obj_fn, params)
        advance = functools.partial(_advance, Step(block_normalization, centered), stacked_axes)
        arguments = updates, state._replace(settings=settings), curvature, norm_decay
        return partitioned_freely(advance, *arguments, like=(updates, state))

    transformation = optax.GradientTransformationExtraArgs(init, update)
    return with_partial_loss(on_trainable_leaves(transformation))


def _advance(
    step: Step,
    stacked_axes: PerLeaf,
    grads: optax.Updates,
    old: ScaleByAdasecantState,
    curvature: optax.Updates | None,
    norm_decay: ArrayLike | None,
) -> tuple[optax.Updates, ScaleByAdasecantState]:
    blocks = Blocks.of(old.statistics.tau, stacked_axes, below=STACK_BELOW)
    count = jnp.asarray(optax.safe_increment(old.count))
    inputs = Inputs(
        *present(blocks.join, (grads, curvature)),
        running_rms=old.grad_rms,
        norm_weight=None
        if norm_decay is None
        else unbiased_weight(norm_decay, count, blocks.dtype),
        gamma_cap=old.settings.last_gamma_cap,
        eps=old.settings.last_eps,
        one=jnp.ones([], blocks.dtype),
    )
    steps, grad_rms, new = in_turns(
        blocks, step, inputs, Statistics(*present(blocks.join, old.statistics))
    )
    statistics = Statistics(*present(blocks.split, new))
    return blocks.split(steps), ScaleByAdasecantState(count, statistics, grad_rms, old.settings)


def present(function: Callable[[Any], Any], fields: tuple[Any, ...]) -> list[Any]:
    """Applies `function` to the fields that a stage in use keeps."""
    return [None if field is None else function(field) for field in fields]


def adasecant(
    learning_rate: optax.ScalarOrSchedule = 1.0,
    *,
    weight_decay: optax.ScalarOrSchedule | None = None,
    weight_decay_mask: PerLeaf = None,
    gamma_cap: ArrayLike = 1.8,
    variance_reduction_start: ArrayLike = 0,
    eps: ArrayLike = 1e-6,
    norm_decay: ArrayLike | None = None,
    centered: bool = False,
    exact_curvature: bool = False,
    block_normalization: bool = True,
    variance_reduction: bool = True,
    outlier_detection: bool = True,
    adagrad: bool = True,
    stacked_axes: PerLeaf = None,
) -> optax.GradientTransformationExtraArgs:
    """The Adasecant optimizer of Gulcehre, Moczulski and Bengio (arXiv:1412.7419).

    Args:
        learning_rate: A multiplier on the steps that the rule proposes, or a schedule of them.
        weight_decay: Decoupled decay. A step takes `learning_rate * weight_decay` of each weight,
            so useful values are near 1e-5.
        weight_decay_mask: A tree of booleans, or a function that returns one: True to decay.

    The other arguments are those of `scale_by_adasecant`.

    Example:
        >>> optimizer = adasecant()
        >>> params = jnp.array([1.0, 2.0])
        >>> updates, state = optimizer.update(2 * params, optimizer.init(params))
        >>> bool(jnp.all(optax.apply_updates(params, updates) < params))
        True
    """
    check_rate_and_decay(learning_rate, weight_decay, weight_decay_mask)
    rule = scale_by_adasecant(
        gamma_cap=gamma_cap,
        variance_reduction_start=variance_reduction_start,
        eps=eps,
        norm_decay=norm_decay,
        centered=centered,
        exact_curvature=exact_curvature,
        block_normalization=block_normalization,
        variance_reduction=variance_reduction,
        outlier_detection=outlier_detection,
        adagrad=adagrad,
        stacked_axes=stacked_axes,
    )
    decay = (
        [] if weight_decay is None else [optax.add_decayed_weights(weight_decay, weight_decay_mask)]
    )
    chain = optax.chain(rule, *decay, optax.scale_by_learning_rate(learning_rate))
    return with_partial_loss(without_lost_steps(on_trainable_leaves(chain)))
