"""Errors that name a bad argument."""

import math
from typing import Any

import numpy as np
import optax
from jax.core import Tracer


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


def check_rate_and_decay(learning_rate: optax.ScalarOrSchedule, weight_decay: Any) -> None:
    # Optax reads None as "skip the sign flip", which would climb the loss.
    if learning_rate is None:
        raise ValueError("learning_rate must be a number or a schedule, got None")
    check_range("learning_rate", learning_rate)
    check_range("weight_decay", weight_decay)


def require_params(params: optax.Params | None, needed_by: str) -> optax.Params:
    if params is None:
        raise ValueError(f"{needed_by} needs params: call update(grads, state, params)")
    return params
