"""Named ranges, and the map between parameters and search coordinates."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np

from ._ranges import Choice, Logarithmic, Range

Params = dict[str, Any]
Ranges = Mapping[str, tuple[float, float] | Range]


class SearchSpace:
    """A box with a coordinate for each named parameter.

    The coordinate of a log-scaled parameter is its natural logarithm. That of a linear one runs
    from 0 to 5, and that of a choice is the option's index.

    Args:
        ranges: For each name, `Linear`, `Integer`, `Choice` or a positive `(low, high)`, which is
            log-scaled. Equal bounds fix a parameter.

    Attributes:
        names: The parameters, in the order of the coordinates.
        low: The lower corner.
        high: The upper corner.
    """

    def __init__(self, ranges: Ranges) -> None:
        if not isinstance(ranges, Mapping) or not ranges:
            raise ValueError(f"ranges must map at least one name to a range, got {ranges!r}.")
        self.ranges = {name: _checked_range(name, given) for name, given in ranges.items()}
        self.names = tuple(self.ranges)
        self.low, self.high = np.transpose([axis.bounds for axis in self.axes])

    def __repr__(self) -> str:
        return f"SearchSpace({self.ranges})"

    @cached_property
    def axes(self) -> list[Range]:
        """The range of each coordinate."""
        return [_as_range(each) for each in self.ranges.values()]

    @property
    def width(self) -> np.ndarray:
        """The box's side lengths."""
        return self.high - self.low

    @property
    def origin(self) -> np.ndarray:
        """Where annealing starts: at 1 in a plain range that holds it, otherwise in the middle."""
        return np.array([axis.origin for axis in self.axes])

    @property
    def is_choice(self) -> np.ndarray:
        """Which axes have no order, so that neither a distance nor a mean applies to them."""
        return np.array([isinstance(axis, Choice) for axis in self.axes])

    def params(self, point: np.ndarray) -> Params:
        """The parameters at a point."""
        return {
            name: axis.value(float(coordinate))
            for name, axis, coordinate in zip(self.names, self.axes, point, strict=True)
        }

    def point(self, params: Mapping[str, Any]) -> np.ndarray:
        """The coordinates of some parameters."""
        pairs = zip(self.names, self.axes, strict=True)
        return np.array([axis.coordinate(params[name]) for name, axis in pairs], dtype=float)


def _as_range(given: tuple[float, float] | Range) -> Range:
    return given if isinstance(given, Range) else Logarithmic(*given)


def _checked_range(name: str, given: Any) -> tuple[float, float] | Range:
    checked = given
    if not isinstance(given, Range):
        try:
            # Text and Python's own ranges can unpack into two numbers, but do not mean bounds.
            low, high = map(float, () if isinstance(given, str | range) else given)
        except (TypeError, ValueError):
            raise ValueError(
                f"The range of {name!r} must be (low, high), Linear(low, high), "
                f"Integer(low, high) or Choice(options), got {given!r}."
            ) from None
        checked = low, high
    if fault := _as_range(checked).fault():
        raise ValueError(f"The range of {name!r} {fault}, got {given!r}.")
    return checked
