"""The kinds of range, each with its map between a parameter's values and a search coordinate."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np

# The method's constants suit log units. A linear range counts as this many, whatever its own units.
LINEAR_WIDTH = 5.0


class Range(ABC):
    """The values that a parameter may take."""

    @abstractmethod
    def fault(self) -> str | None:
        """What is wrong with the range, for the search to report under the parameter's name."""

    @property
    @abstractmethod
    def bounds(self) -> tuple[float, float]:
        """The lowest and highest coordinates."""

    @abstractmethod
    def value(self, coordinate: float) -> Any:
        """The value at a coordinate, or the nearest that the range holds."""

    @abstractmethod
    def coordinate(self, value: Any) -> float:
        """The coordinate of a value."""

    @property
    def origin(self) -> float:
        """The coordinate at which annealing starts."""
        return sum(self.bounds) / 2

    @property
    def size(self) -> float:
        """How many values there are."""
        return math.inf if self.bounds[0] < self.bounds[1] else 1

    def grid(self, low: float, high: float, count: int) -> np.ndarray:
        """Up to `count` even coordinates from `low` to `high`; a single one lies in the middle."""
        return np.linspace(low, high, count) if count > 1 else np.array([(low + high) / 2])


@dataclass(frozen=True)
class Logarithmic(Range):
    """What a plain `(low, high)` stands for: positive numbers, searched by their logarithms."""

    low: float
    high: float

    def fault(self) -> str | None:
        if 0 < self.low <= self.high < math.inf:
            return None
        return (
            "is log-scaled, so it needs finite bounds with 0 < low <= high (the values, not their "
            "logarithms; for zero or negatives use Linear)"
        )

    @property
    def bounds(self) -> tuple[float, float]:
        return self.coordinate(self.low), self.coordinate(self.high)

    @property
    def origin(self) -> float:
        return 0.0 if self.low <= 1 <= self.high else super().origin

    def value(self, coordinate: float) -> float:
        # exp(log(bound)) can round past the bound.
        return min(max(math.exp(coordinate), self.low), self.high)

    def coordinate(self, value: float) -> float:
        return float(np.log(value))


@dataclass(frozen=True)
class Linear(Range):
    """Real numbers from `low` to `high`, evenly. They may be zero or negative."""

    low: float
    high: float

    def fault(self) -> str | None:
        are_numbers = isinstance(self.low, Real) and isinstance(self.high, Real)
        if are_numbers and 0 <= self.high - self.low < math.inf:
            return None
        return "needs finite numbers with low <= high"

    @property
    def bounds(self) -> tuple[float, float]:
        return 0.0, self.coordinate(self.high)

    def value(self, coordinate: float) -> float:
        share = coordinate / LINEAR_WIDTH
        return float(min(max((1 - share) * self.low + share * self.high, self.low), self.high))

    def coordinate(self, value: float) -> float:
        return LINEAR_WIDTH * float((value - self.low) / (self.high - self.low or 1))


@dataclass(frozen=True)
class Integer(Range):
    """Whole numbers from `low` to `high`, both included: evenly, or with `log` by their ratios."""

    low: int
    high: int
    log: bool = False

    def fault(self) -> str | None:
        are_whole = isinstance(self.low, Integral) and isinstance(self.high, Integral)
        if not are_whole or self.low > self.high:
            return "needs integers with low <= high"
        return "is log-scaled, so it needs low >= 1" if self.log and self.low < 1 else None

    @property
    def _unrounded(self) -> Range:
        # Half a step beyond each end, or rounding would make the ends half as likely as the rest.
        margin = 0.5 if self.low < self.high else 0
        return (Logarithmic if self.log else Linear)(self.low - margin, self.high + margin)

    @property
    def bounds(self) -> tuple[float, float]:
        return self._unrounded.bounds

    @property
    def size(self) -> int:
        return int(self.high) - int(self.low) + 1

    def value(self, coordinate: float) -> int:
        return int(min(max(round(self._unrounded.value(coordinate)), self.low), self.high))

    def coordinate(self, value: int) -> float:
        return self._unrounded.coordinate(value)

    def grid(self, low: float, high: float, count: int) -> np.ndarray:
        first, last = self.value(low), self.value(high)
        if last - first < count:
            values = range(first, last + 1)
        else:
            even = super().grid(self.coordinate(first), self.coordinate(last), count)
            values = map(self.value, even)
        return np.unique([self.coordinate(value) for value in values])


@dataclass(frozen=True)
class Choice(Range):
    """One of a list of objects, such as activation functions. Their order means nothing."""

    options: Sequence[Any]

    def fault(self) -> str | None:
        # A set is refused because its order, and so a seeded search, changes from run to run.
        options = self.options.tolist() if isinstance(self.options, np.ndarray) else self.options
        is_list = isinstance(options, Sequence) and not isinstance(options, str | bytes)
        return None if is_list and len(options) else "needs a list or tuple of at least one option"

    @property
    def bounds(self) -> tuple[float, float]:
        return (-0.5, self.size - 0.5) if self.size > 1 else (0.0, 0.0)

    @property
    def size(self) -> int:
        return len(self.options)

    def value(self, coordinate: float) -> Any:
        return self.options[min(max(round(coordinate), 0), self.size - 1)]

    def coordinate(self, value: Any) -> float:
        # Identity comes first, since 1 equals True and some objects cannot be compared at all.
        for index, option in enumerate(self.options):
            if option is value:
                return index
        for index, option in enumerate(self.options):
            if np.array_equal(np.array(option, dtype=object), np.array(value, dtype=object)):
                return index
        raise ValueError(f"{value!r} is not among {self}.")

    def grid(self, low: float, high: float, count: int) -> np.ndarray:
        return np.arange(min(count, self.size), dtype=float)
