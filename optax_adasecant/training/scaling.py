"""Brings inputs to the scale that the network's initial weights and norm cap assume."""

import math
from typing import Literal, NamedTuple

import numpy as np

ScalingRule = Literal["auto", "range", "standard", "none"]


class Scaling(NamedTuple):
    """The map `(x - offset) / spread`, with one entry for all features or one for each."""

    rule: ScalingRule
    offset: list[float]
    spread: list[float]

    def apply(self, inputs: np.ndarray) -> np.ndarray:
        """Flattens and scales raw rows into float32."""
        rows = inputs.reshape(len(inputs), math.prod(inputs.shape[1:]))
        # Wide types, such as timestamps, must lose their offset before they lose precision.
        rows = rows.astype(np.promote_types(rows.dtype, np.float32))
        with np.errstate(over="ignore"):
            rows -= np.asarray(self.offset, rows.dtype)
            rows /= np.asarray(self.spread, rows.dtype)
            return rows.astype(np.float32, copy=False)


def fit_scaling(inputs: np.ndarray, rule: ScalingRule) -> Scaling:
    """Fits `rule` to the training inputs."""
    if rule == "auto":
        rule = "range" if _are_pixels(inputs) else "standard"
    if rule == "none":
        return Scaling(rule, [0.0], [1.0])
    if rule == "range":
        low, high = float(inputs.min()), float(inputs.max())
        return Scaling(rule, [low], [high - low or 1.0])
    rows = inputs.reshape(len(inputs), -1)
    # A constant column's deviation is rounding noise rather than zero.
    varies = rows.min(axis=0) < rows.max(axis=0)
    spread = np.where(varies, rows.std(axis=0, dtype=np.float64), 1.0)
    return Scaling(rule, rows.mean(axis=0, dtype=np.float64).tolist(), spread.tolist())


def _are_pixels(inputs: np.ndarray) -> bool:
    """Judges flat rows by value, not dtype, so that how they were saved changes nothing."""
    if sum(length > 1 for length in inputs.shape[1:]) > 1:
        return True
    low, high = inputs.min(), inputs.max()
    return bool(low >= 0 and (high <= 1 or (high <= 255 and np.all(inputs % 1 == 0))))
