"""Keeps `optax.inject_hyperparams` away from arguments that describe the parameters' structure.

It turns every number into a traced array and calls every function as a schedule. It reads the
arguments through the constructor's signature, and passes on untouched whatever is neither.
"""

import dataclasses
import functools
import inspect
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

Arguments = ParamSpec("Arguments")
Optimizer = TypeVar("Optimizer")

STRUCTURAL = ("stacked_axes", "row_axes", "weight_decay_mask", "orthogonalize")


@dataclasses.dataclass(frozen=True)
class _Sealed:
    value: Any


class _Signature(inspect.Signature):
    def bind(self, /, *args: Any, **kwargs: Any) -> inspect.BoundArguments:
        sealed = {name: _Sealed(kwargs[name]) for name in STRUCTURAL if name in kwargs}
        return super().bind(*args, **kwargs | sealed)


def injectable(constructor: Callable[Arguments, Optimizer]) -> Callable[Arguments, Optimizer]:
    @functools.wraps(constructor)
    def unsealing(*args: Any, **kwargs: Any) -> Optimizer:
        plain = {k: x.value if isinstance(x, _Sealed) else x for k, x in kwargs.items()}
        return constructor(*args, **plain)  # pyright: ignore[reportCallIssue]

    vars(unsealing)["__signature__"] = _Signature.from_callable(constructor)
    return unsealing
