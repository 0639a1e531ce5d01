"""Argument checks whose errors name the argument."""

import math
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from numbers import Integral, Real
from typing import Any


def check_count(name: str, value: Any, minimum: int = 1) -> None:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < minimum:
        raise ValueError(f"{name} must be an integer of at least {minimum}, got {value!r}.")


def check_positive(name: str, value: Any, *, or_zero: bool = False) -> None:
    is_number = isinstance(value, Real) and math.isfinite(value)
    if not is_number or value < 0 or (value == 0 and not or_zero):
        kind = "non-negative" if or_zero else "positive"
        raise ValueError(f"{name} must be a finite, {kind} number, got {value!r}.")


def check_choice(name: str, value: Any, choices: Collection[Any]) -> None:
    if value not in list(choices):
        raise ValueError(f"{name} must be one of {list(choices)}, got {value!r}.")


@contextmanager
def naming(name: str) -> Iterator[None]:
    """Adds the argument's name to the error of a library that checks it."""
    try:
        yield
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} is not valid: {error}") from None
