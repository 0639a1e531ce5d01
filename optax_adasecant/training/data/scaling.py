"""Brings inputs to the scale that the network's initial weights and norm cap assume."""

from typing import Literal, NamedTuple

import numpy as np

from optax_adasecant.training.choices import ScalingRule
from optax_adasecant.training.data.raw import chunks, sample

# A value is wild this many median deviations from a feature's median: 6.7σ, if it is normal.
_WILD = 10
# `robust` is linear up to this many deviations from the mean, and logarithmic beyond.
_LINEAR = 4


class Scaling(NamedTuple):
    """The map `(x - offset) / spread`, with one entry for all features or one for each."""

    rule: ScalingRule
    offset: list[float]
    spread: list[float]
    precision: Literal["float32", "float64"]
    """Of the arithmetic. It is not the input's, so that how rows were saved changes no bit."""

    def apply(self, rows: np.ndarray) -> np.ndarray:
        """Scales `[rows, features]` into float32."""
        offset, spread = (np.asarray(v, self.precision) for v in (self.offset, self.spread))
        scaled = np.empty(rows.shape, np.float32)
        with np.errstate(over="ignore", invalid="ignore"):
            for chunk in chunks(rows):
                values = (rows[chunk].astype(self.precision) - offset) / spread
                scaled[chunk] = _compress_tails(values) if self.rule == "robust" else values
        return scaled

    def of(self, features: np.ndarray) -> "Scaling":
        """The map of the marked features alone."""
        offset, spread = (np.broadcast_to(v, features.shape) for v in (self.offset, self.spread))
        return self._replace(offset=offset[features].tolist(), spread=spread[features].tolist())


def fit_scaling(inputs: np.ndarray, rule: ScalingRule) -> Scaling:
    """Fits `rule` to the training inputs, `[rows, ...]`."""
    rows = inputs.reshape(len(inputs), -1)
    if rule == "auto":
        rule = "range" if _are_pixels(inputs) else "robust"
    if rule == "none":
        offset, spread = np.zeros(1), np.ones(1)
    elif rule == "range":
        offset = np.array([float(rows.min())])
        spread = float(rows.max()) - offset
    else:
        offset, spread = _moments(rows, without_wild=rule == "robust")
    spread = np.where(spread > 0, spread, 1.0)
    # Timestamps and the like must lose their offset before they lose precision.
    fits = (abs(offset) <= 1000 * spread) & (abs(np.log10(spread)) < 30)
    return Scaling(rule, offset.tolist(), spread.tolist(), "float32" if fits.all() else "float64")


def _compress_tails(values: np.ndarray) -> np.ndarray:
    """Keeps far values in their order, but not so large that they drown the other features."""
    linear = values.clip(-_LINEAR, _LINEAR)
    return linear + np.copysign(np.log1p(np.minimum(abs(values - linear), 1e6)), values)


def _moments(rows: np.ndarray, *, without_wild: bool) -> tuple[np.ndarray, np.ndarray]:
    """Each feature's mean and standard deviation."""
    features = np.ascontiguousarray(rows[sample(len(rows))].T, np.float64)
    centre, reach = np.array([_tame_interval(values) for values in features]).T
    count, total, squares = np.zeros((3, rows.shape[1]))
    with np.errstate(over="ignore", invalid="ignore"):
        for chunk in chunks(rows):
            deviations = np.subtract(rows[chunk], centre, order="C")
            counted = abs(deviations) <= (reach if without_wild else np.inf)
            deviations *= counted
            count += counted.sum(axis=0)
            total += deviations.sum(axis=0)
            squares += np.square(deviations).sum(axis=0)
        return centre + total / count, np.sqrt((squares / count - (total / count) ** 2).clip(0))


def _tame_interval(values: np.ndarray) -> tuple[float, float]:
    """The centre and radius of an interval that leaves out values like -9999 for "unknown"."""
    # Each value counts once, so it matters neither how often that one occurs nor how often 0 does.
    distinct = np.unique(values)
    middle = len(distinct) // 2
    centre = distinct[middle]
    reach = _WILD * np.partition(abs(distinct - centre), middle)[middle]
    holds_most = 2 * np.count_nonzero(abs(values - centre) <= reach) > len(values)
    return centre, reach if reach > 0 and holds_most else np.inf


def _are_pixels(inputs: np.ndarray) -> bool:
    """Whether the features fill one range, so that scaling them together leaves none too faint.

    It goes by value, not dtype, so that how the rows were saved changes nothing.
    """
    low, high = float(inputs.min()), float(inputs.max())
    rows = inputs[sample(len(inputs))].astype(np.float64)
    rows = (rows.reshape(len(rows), -1) - low) / (high - low or 1.0)
    is_flat = sum(length > 1 for length in inputs.shape[1:]) < 2
    if is_flat and not _may_be_flat_pictures(rows):
        return False
    # A picture's border is faint too, but it is also blank in nearly every row.
    is_busy = (rows > rows.min(axis=0)).mean(axis=0) > 0.01
    has_other_unit = is_busy & (np.ptp(rows, axis=0) < 1 / 8)
    variance = rows.var(axis=0).mean()
    has_contrast = variance > 0.2**2
    # Dropout sets inputs to 0, which is a small change only where the background is dark.
    is_dark = variance > 0.2 * np.square(rows).mean()
    return bool(has_contrast and is_dark and not has_other_unit.any())


def _may_be_flat_pictures(rows: np.ndarray) -> bool:
    """Pictures have many pixels, many shades and a blank background. Tables seldom have all."""
    return rows.shape[1] >= 64 and len(np.unique(rows[:100])) >= 16 and (rows == 0).mean() > 0.3
