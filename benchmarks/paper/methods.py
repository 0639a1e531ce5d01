"""The optimizers under test, and the grids on which the baselines are tuned."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax

from benchmarks.paper import fused
from optax_adasecant import adasecant, block_adasecant

# Every baseline that divides by a root adds this outside it. Optax's defaults for Adagrad and
# RMSprop guard inside the root, which stalls them on the small gradients of a deep net.
GUARD = 1e-8


def momentum(rate: Any, momentum: Any, steps: Any) -> optax.GradientTransformation:
    """SGD with momentum, its rate falling linearly to 0 over `steps`."""
    return optax.sgd(lambda step: rate * (1 - step / steps), momentum)


def with_large_first_step(optimizer: optax.GradientTransformation) -> optax.GradientTransformation:
    """Starts Adasecant's E[Δ²] at the first normalised gradient's square, as its authors do."""

    def update(updates: Any, state: Any, params: Any = None) -> tuple[Any, Any]:
        is_first = optax.tree.get(state, "count") == 0
        start = jax.tree.map(
            lambda grad, mean: jnp.where(is_first, grad**2 / jnp.sum(grad**2), mean),
            updates,
            optax.tree.get(state, "mean_delta_sq"),
        )
        return optimizer.update(updates, optax.tree.set(state, mean_delta_sq=start), params)

    return optax.GradientTransformation(optimizer.init, update)


METHODS: dict[str, Callable[..., optax.GradientTransformation]] = {
    "adasecant": adasecant,
    "block_adasecant": block_adasecant,
    "adadelta": lambda: optax.adadelta(1.0, rho=0.95, eps=1e-6),
    "adagrad": lambda rate: optax.adagrad(rate, initial_accumulator_value=0, eps=GUARD**2),
    "rmsprop": lambda rate: optax.rmsprop(rate, eps=GUARD, eps_in_sqrt=False),
    "adam": lambda rate: optax.adam(rate, eps=GUARD),
    "momentum": momentum,
    "no_block_normalization": functools.partial(adasecant, block_normalization=False),
    "no_variance_reduction": functools.partial(adasecant, variance_reduction=False),
    "no_outlier_detection": functools.partial(adasecant, outlier_detection=False),
    "no_adagrad": functools.partial(adasecant, adagrad=False),
    "centered": functools.partial(adasecant, centered=True),
    "exact_curvature": functools.partial(adasecant, exact_curvature=True),
    "large_first_step": lambda **knobs: with_large_first_step(adasecant(**knobs)),
}
FUSED_METHODS = METHODS | {
    "adasecant": fused.adasecant,
    "large_first_step": lambda **knobs: with_large_first_step(fused.adasecant(**knobs)),
}


class KnobsState(NamedTuple):
    knobs: dict[str, Any]
    inner: optax.OptState


def make_optimizer(
    method: Callable[..., optax.GradientTransformation], knob_names: tuple[str, ...]
) -> optax.GradientTransformation:
    """Reads its knobs from its state, so one compiled epoch serves all their values.

    `optax.inject_hyperparams` would trace every numeric default too, and cannot pass `**knobs`.
    """

    def init(params: optax.Params) -> KnobsState:
        knobs = {name: jnp.ones([], jnp.float32) for name in knob_names}
        return KnobsState(knobs, method(**knobs).init(params))

    def update(
        updates: Any, state: Any, params: Any = None, **extra: Any
    ) -> tuple[Any, KnobsState]:
        optimizer = optax.with_extra_args_support(method(**state.knobs))
        updates, inner = optimizer.update(updates, state.inner, params, **extra)
        return updates, KnobsState(state.knobs, inner)

    return optax.GradientTransformationExtraArgs(init, update)


def log_spaced(lowest: float, per_decade: int, count: int) -> list[float]:
    return [float(f"{lowest * 10 ** (i / per_decade):.2g}") for i in range(count)]


# The paper's budgets: 15 rates, or 30 pairs. The rate rises along each row.
GRIDS: dict[str, list[list[dict[str, float]]]] = {
    "momentum": [
        [{"rate": rate, "momentum": beta} for rate in log_spaced(lowest, 3, 10)]
        for beta, lowest in ((0.5, 2e-3), (0.9, 1e-3), (0.99, 1e-4))
    ],
    "rmsprop": [[{"rate": rate} for rate in log_spaced(1e-5, 4, 15)]],
    "adagrad": [[{"rate": rate} for rate in log_spaced(3.16e-4, 4, 15)]],
    "adam": [[{"rate": rate} for rate in log_spaced(1e-5, 4, 15)]],
}
