"""Switches off one mechanism of our rule at a time, by giving its constant a neutral value.

The choice is traced, so a workload is compiled once for all of them.
"""

import contextlib
from typing import Any, NamedTuple
from unittest import mock

import jax
import jax.numpy as jnp
import optax

from optax_adasecant._src.directions import elementwise
from optax_adasecant._src.directions.matrix import rule as matrix
from optax_adasecant._src.step_size import rule


class Switch(NamedTuple):
    module: Any
    constant: str
    neutral: float


SWITCHES = {
    "The secant": Switch(rule, "SECANT", 0),
    "The push": Switch(rule, "PUSH", 0),
    "The leash": Switch(rule, "LEASH", 0),
    "The brake": Switch(rule, "BRAKE", 0),
    "The ceiling": Switch(rule, "CEILING", 1e3),
    "Vectors' lower ceiling": Switch(rule, "VECTOR_SHARE", 1),
    "Extrapolation": Switch(rule, "GAMMA", 0),
    "The trend in γ": Switch(rule, "TRUST", 0),
    "Emphasis": Switch(rule, "EMPHASIS", 0),
    "The pull": Switch(rule, "PULL", 0),
    "Lengthening momentum": Switch(elementwise, "LAST_WEIGHT", elementwise.FIRST_WEIGHT),
    "Caution": Switch(matrix, "CAUTION", 0),
}


def patched(optimizer: Any, values: dict[Switch, Any]) -> optax.GradientTransformationExtraArgs:
    def update(*arguments: Any, **extra_args: Any) -> Any:
        with contextlib.ExitStack() as stack:
            stack.enter_context(jax.disable_jit())  # or a cached trace would keep its constants
            for switch, value in values.items():
                stack.enter_context(mock.patch.object(switch.module, switch.constant, value))
            return optimizer.update(*arguments, **extra_args)

    return optax.GradientTransformationExtraArgs(optimizer.init, update)


def without(optimizer: Any, choice: Any) -> optax.GradientTransformationExtraArgs:
    """The optimizer without the mechanism at that place in `SWITCHES`; whole, for any other."""
    values = {
        x: jnp.where(choice == i, x.neutral, float(getattr(x.module, x.constant)))
        for i, x in enumerate(SWITCHES.values())
    }
    return patched(optimizer, values)
