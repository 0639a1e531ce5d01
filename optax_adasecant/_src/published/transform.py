"""Adasecant as published, as an Optax transformation."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array
from jax.typing import ArrayLike

from optax_adasecant._src.blocks.batches import Batches
from optax_adasecant._src.blocks.checks import check_range, check_rate_and_decay, require_params
from optax_adasecant._src.blocks.layout import Blocks, Layout, StackedAxes
from optax_adasecant._src.blocks.numerics import unbiased_weight
from optax_adasecant._src.blocks.ordering import Queue
from optax_adasecant._src.blocks.rounding import without_lost_steps
from optax_adasecant._src.blocks.signatures import injectable
from optax_adasecant._src.blocks.trainable import on_trainable_leaves
from optax_adasecant._src.published.leaf import Leaf, Numbers, update_leaf
from optax_adasecant._src.published.rule import FRESH_MEMORY, Statistics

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


@injectable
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
    stacked_axes: StackedAxes = None,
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
            grad_rms=None if norm_decay is None else Batches.of(blocks, params).zeros(),
            settings=settings_at(count, blocks.dtype),
        )

    def update(
        updates: optax.Updates,
        state: Any,
        params: optax.Params | None = None,
        *,
        obj_fn: Callable[[optax.Params], Array] | None = None,
        **extra_args: Any,
    ) -> tuple[optax.Updates, Any]:
        del extra_args
        blocks = Blocks.of(state.statistics.tau, stacked_axes)
        count = jnp.asarray(optax.safe_increment(state.count))
        if not blocks.count:
            return updates, state._replace(count=count)
        settings = settings_at(state.count, blocks.dtype)

        batches = Batches.of(blocks, updates, STACK_BELOW)
        grads = batches.join(blocks.leaves(updates))
        alphas: list[Any] = [None] * len(grads)
        if exact_curvature:
            curvature = _curvature_along(state.statistics.last_delta, obj_fn, params)
            alphas = batches.join(blocks.leaves(curvature))

        running: list[Any] = [None] * len(grads)
        norm_weight = None
        if norm_decay is not None:
            running = [own for (own,) in batches.deal(state.grad_rms)]
            norm_weight = unbiased_weight(norm_decay, count.astype(blocks.dtype))
        numbers = Numbers(settings.last_gamma_cap, settings.last_eps, norm_weight)
        queue, one = Queue(), jnp.ones([], blocks.dtype)

        def step(layout: Layout, leaf: Leaf) -> tuple[Array, Any, Statistics]:
            turn = queue.wait(leaf.grad, one)
            result = update_leaf(
                layout, leaf, numbers, turn, normalize=block_normalization, centered=centered
            )
            queue.done(result[-1].mean_alpha_delta)
            return result

        leaves = list(map(Leaf, grads, alphas, running, per_batch(batches, state.statistics)))
        steps, sizes, rows = zip(*batches.map(step, leaves), strict=True)
        grad_rms = None if norm_decay is None else batches.pack(sizes)
        columns, like = zip(*rows, strict=True), state.statistics.tau
        statistics = Statistics(
            *(None if column[0] is None else batches.split(column, like) for column in columns)
        )
        new_state = ScaleByAdasecantState(count, statistics, grad_rms, settings)
        return batches.split(steps, like), new_state

    return on_trainable_leaves(optax.GradientTransformationExtraArgs(init, update))


@injectable
def adasecant(
    learning_rate: optax.ScalarOrSchedule = 1.0,
    *,
    weight_decay: optax.ScalarOrSchedule | None = None,
    weight_decay_mask: Any | Callable[[optax.Params], Any] = None,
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
    stacked_axes: StackedAxes = None,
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
    check_rate_and_decay(learning_rate, weight_decay)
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
    return without_lost_steps(on_trainable_leaves(chain))


def per_batch(batches: Batches, statistics: Statistics) -> list[Statistics]:
    """Turns statistics of trees into statistics of arrays, one for each batch."""
    absent = [None] * len(batches.all)
    columns = (absent if field is None else batches.join(field) for field in statistics)
    return [Statistics(*row) for row in zip(*columns, strict=True)]


def _curvature_along(
    step: optax.Updates, loss: Callable[[optax.Params], Array] | None, params: optax.Params | None
) -> optax.Updates:
    """The Hessian of the loss times a step."""
    params = require_params(params, "exact_curvature")
    if loss is None:
        raise ValueError(
            "exact_curvature needs the loss: call update(grads, state, params, obj_fn=loss)"
        )
    return jax.jvp(jax.grad(loss), (params,), (step,))[1]
