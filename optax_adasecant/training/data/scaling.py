"""Brings inputs to the scale that the network's initial weights and norm cap assume."""

from collections.abc import Iterable, Iterator
from typing import Any, Literal, NamedTuple

import numpy as np

from optax_adasecant.training.choices import ScalingRule

_VALUES_AT_ONCE = 2**18
_SAMPLE_ROWS = 4096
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


def fit_scaling(features: Iterable[np.ndarray], rule: ScalingRule) -> Scaling:
    """Fits a rule other than `auto` to each feature's values in the training rows."""
    if rule == "none":
        offset, spread = np.zeros(1), np.ones(1)
    elif rule == "range":
        ends = np.array([(values.min(), values.max()) for values in features], float).ravel()
        offset, spread = ends.min(keepdims=True), np.ptp(ends, keepdims=True)
    else:
        offset, spread = np.array([_moments(values, rule) for values in features]).T
    spread = np.where(spread > 0, spread, 1.0)
    # Timestamps and the like must lose their offset before they lose precision.
    fits = (abs(offset) <= 1000 * spread) & (abs(np.log10(spread)) < 30)
    return Scaling(rule, offset.tolist(), spread.tolist(), "float32" if fits.all() else "float64")


def _compress_tails(values: np.ndarray) -> np.ndarray:
    """Keeps far values in their order, but not so large that they drown the other features."""
    linear = values.clip(-_LINEAR, _LINEAR)
    return linear + np.copysign(np.log1p(np.minimum(abs(values - linear), 1e6)), values)


@np.errstate(over="ignore", invalid="ignore")
def _moments(values: np.ndarray, rule: ScalingRule) -> tuple[float, float]:
    """The mean and deviation. `robust` leaves out values like -9999 for "unknown"."""
    if values.dtype == bool:  # A table may have thousands of these.
        share = np.count_nonzero(values) / len(values)
        return share, np.sqrt(share * (1 - share))
    # Each value counts once, so it matters neither how often that one occurs nor how often 0 does.
    distinct = np.unique(sample(values).astype(float))
    middle = len(distinct) // 2
    centre = distinct[middle]
    reach = _WILD * np.sort(abs(distinct - centre))[middle]
    deviations = values - centre
    tame = deviations[abs(deviations) <= reach]
    if rule == "robust" and reach > 0 and 2 * len(tame) > len(values):
        deviations = tame
    return centre + deviations.mean(), deviations.std()


def are_pixels(inputs: np.ndarray) -> bool:
    """Whether the features fill one range, so that scaling them together leaves none too faint.

    It goes by value, not dtype, so that how the rows were saved changes nothing.
    """
    low, high = float(inputs.min()), float(inputs.max())
    rows = sample(inputs).astype(float)
    rows = (rows.reshape(len(rows), -1) - low) / (high - low or 1.0)
    # Flat pictures have many pixels, many shades and a blank background. Tables seldom have all.
    if sum(length > 1 for length in inputs.shape[1:]) < 2 and not (
        rows.shape[1] >= 64 and len(np.unique(rows[:100])) >= 16 and (rows == 0).mean() > 0.3
    ):
        return False
    # A picture's border is faint too, but it is also blank in nearly every row.
    is_busy = (rows > rows.min(axis=0)).mean(axis=0) > 0.01
    has_other_unit = is_busy & (np.ptp(rows, axis=0) < 1 / 8)
    variance = rows.var(axis=0).mean()
    has_contrast = variance > 0.2**2
    # Dropout sets inputs to 0, which is a small change only where the background is dark.
    is_dark = variance > 0.2 * np.square(rows).mean()
    return bool(has_contrast and is_dark and not has_other_unit.any())


def chunks(rows: Any) -> Iterator[slice]:
    """Runs of rows short enough for arithmetic on them to stay in the cache."""
    step = max(1, _VALUES_AT_ONCE // (rows.shape[1] or 1))
    return (slice(start, start + step) for start in range(0, len(rows), step))


def sample(rows: np.ndarray) -> np.ndarray:
    """Enough rows for a statistic, always the same ones, in random order."""
    random = np.random.default_rng(0)
    return rows[random.choice(len(rows), min(len(rows), _SAMPLE_ROWS), replace=False)]
