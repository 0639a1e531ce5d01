"""Errors that name a bad argument."""

import math
import warnings
from typing import Any

import jax
import numpy as np
import optax
from jax.core import Tracer

STATIC_ARGS = "Under optax.inject_hyperparams, name it in static_args."


def check_range(
    name: str, value: Any, low: float = 0, high: float = math.inf, *, above_low: bool = False
) -> None:
    """Requires `low <= value < high`, unless the value is None, a schedule or being traced."""
    if value is None or callable(value) or isinstance(value, Tracer):
        return
    number = np.asarray(value, float)
    if not np.all((number > low if above_low else number >= low) & (number < high)):
        bracket = "(" if above_low else "["
        raise ValueError(f"{name} must be in {bracket}{low}, {high}), got {value}")


def check_rate_and_decay(learning_rate: Any, weight_decay: Any, mask: Any) -> None:
    # Optax reads None as "skip the sign flip", which would climb the loss.
    if learning_rate is None:
        raise ValueError("learning_rate must be a number or a schedule, got None")
    check_range("learning_rate", learning_rate)
    check_range("weight_decay", weight_decay)
    # `inject_hyperparams` makes each number an array, and calls each function as a schedule.
    if isinstance(learning_rate, jax.Array) and isinstance(mask, bool):
        raise ValueError(f"weight_decay_mask is {mask} for every leaf. {STATIC_ARGS}")


def warn_if_a_rate(learning_rate: optax.ScalarOrSchedule) -> None:
    """Tells of a `learning_rate` that never rises above 0.01, and so was meant for Adam."""
    if isinstance(learning_rate, jax.Array):
        return  # `inject_hyperparams` passes each step's value of a schedule, warm-up included
    peak = float(_peak(learning_rate))
    if 0 < peak <= 0.0101:
        warnings.warn(
            f"learning_rate peaks at {peak:.2g}, so training will crawl. It multiplies a step size "
            "that the optimizer finds itself: leave it out, or give a schedule that peaks at 1",
            stacklevel=4,
        )


def _peak(schedule: optax.ScalarOrSchedule) -> Any:
    if not callable(schedule):
        return np.max(schedule)
    counts = np.unique(np.geomspace(1, 1e7, 300).astype(np.int32)) - 1
    try:
        with jax.ensure_compile_time_eval():
            return np.nanmax(jax.vmap(schedule)(counts))
    except TypeError:  # it depends on a traced value, or cannot be traced at all
        return 0


def require_params(params: optax.Params | None, needed_by: str) -> optax.Params:
    if params is None:
        raise ValueError(f"{needed_by} needs params: call update(grads, state, params)")
    return params
