"""Column scaling.

scikit-learn's scalers pass a column that was constant in training through in its own units, where
any later change swamps an RBF kernel. This one ignores such a column.
"""

from dataclasses import dataclass
from typing import Literal, Self

import numpy as np

ScalingMethod = Literal["minmax", "standard"] | None


@dataclass(frozen=True)
class Scaling:
    """The map x ↦ (x − centre) / spread, where a spread of 0 sends everything to 0."""

    centre: np.ndarray
    spread: np.ndarray

    @classmethod
    def fit(cls, values: np.ndarray, weights: np.ndarray, method: ScalingMethod) -> Self:
        """Maps each column to [−1, 1] ("minmax") or to weighted mean 0 and variance 1."""
        if method is None:
            return cls(np.zeros(values.shape[1:]), np.ones(values.shape[1:]))
        low, high = values.min(axis=0), values.max(axis=0)
        centre, spread = (low + high) / 2, (high - low) / 2
        is_constant = spread <= 4 * np.finfo(float).eps * np.abs(centre)
        if method == "standard":
            centre = np.average(values, axis=0, weights=weights)
            spread = np.sqrt(np.average((values - centre) ** 2, axis=0, weights=weights))
        return cls(np.asarray(centre), np.where(is_constant, 0.0, spread))

    def transform(self, values: np.ndarray) -> np.ndarray:
        return (values - self.centre) / np.where(self.spread > 0, self.spread, np.inf)

    def inverse_transform(self, values: np.ndarray) -> np.ndarray:
        return values * self.spread + self.centre
