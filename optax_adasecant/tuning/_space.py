"""Named, log-scaled ranges, and the map between parameters and search coordinates."""

import math
from collections.abc import Mapping

import numpy as np

Ranges = Mapping[str, tuple[float, float]]


class SearchSpace:
    """A box whose coordinates are the natural logarithms of named, positive parameters.

    Args:
        ranges: `(low, high)` for each name, in the parameter's own units. Equal bounds fix it.

    Attributes:
        names: The parameters, in the order of the coordinates.
        low: The lower corner, as logarithms.
        high: The upper corner, as logarithms.
    """

    def __init__(self, ranges: Ranges) -> None:
        if not isinstance(ranges, Mapping) or not ranges:
            raise ValueError(f"ranges must map at least one name to (low, high), got {ranges!r}.")
        self.ranges = {name: _checked_range(name, bounds) for name, bounds in ranges.items()}
        self.names = tuple(self.ranges)
        self.low, self.high = np.log(list(self.ranges.values())).T

    def __repr__(self) -> str:
        return f"SearchSpace({self.ranges})"

    @property
    def width(self) -> np.ndarray:
        """The box's side lengths."""
        return self.high - self.low

    @property
    def origin(self) -> np.ndarray:
        """Where annealing starts: 0 on each axis that holds it, otherwise the midpoint."""
        return np.where((self.low <= 0) & (self.high >= 0), 0.0, (self.low + self.high) / 2)

    def params(self, point: np.ndarray) -> dict[str, float]:
        """The parameters at a point, clipped because exp(log(bound)) can round past the bound."""
        return {
            name: min(max(math.exp(coordinate), low), high)
            for (name, (low, high)), coordinate in zip(self.ranges.items(), point, strict=True)
        }

    def point(self, params: Mapping[str, float]) -> np.ndarray:
        """The coordinates of some parameters."""
        return np.log([params[name] for name in self.names])


def _checked_range(name: str, bounds: tuple[float, float]) -> tuple[float, float]:
    try:
        low, high = map(float, bounds)
    except (TypeError, ValueError):
        raise ValueError(f"The range of {name!r} must be (low, high), got {bounds!r}.") from None
    if not 0 < low <= high < math.inf:
        raise ValueError(
            f"The range of {name!r} is log-scaled, so it needs finite bounds with "
            f"0 < low <= high, got {bounds!r}. Give the values, not their logarithms."
        )
    return low, high
