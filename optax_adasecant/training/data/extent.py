"""Where the training rows lie, which tells when other rows are in other units or order."""

from typing import NamedTuple

import numpy as np

from optax_adasecant.training.data.scaling import sample

# A value is far when it lies beyond a feature's range by this many times the range's width.
_WIDTHS = 3
# A row is faint when its peak is this many times below that of the faintest training rows.
_FAINTER = 8
# With fewer features than this, a row may well lie near the origin.
_MIN_FEATURES = 4


class Extent(NamedTuple):
    """Unscaled bounds, with one entry for all features or one for each."""

    low: list[float]
    high: list[float]
    least_peak: float
    """What the largest magnitude in a row nearly always reaches."""

    @classmethod
    def of(cls, rows: np.ndarray, *, shared: bool) -> "Extent":
        """Measures `[rows, features]`; with `shared`, all features together."""
        axis = None if shared and rows.size else 0
        low, high = (np.ravel(v).astype(float).tolist() for v in (rows.min(axis), rows.max(axis)))
        sizes = peaks(sample(rows))
        has_peak = rows.shape[1] >= _MIN_FEATURES and sizes.any()
        return cls(low, high, float(np.quantile(sizes[sizes > 0], 0.01)) if has_peak else 0.0)

    def far_rows(self, rows: np.ndarray) -> np.ndarray:
        """Marks rows with a value far out of range, and those that are faint throughout."""
        low, high = np.asarray(self.low), np.asarray(self.high)
        margin = np.where(high > low, _WIDTHS * (high - low), np.inf)
        sizes = peaks(rows)
        is_faint = (sizes > 0) & (sizes * _FAINTER < self.least_peak)
        return is_faint | (rows < low - margin).any(axis=1) | (rows > high + margin).any(axis=1)


def peaks(rows: np.ndarray) -> np.ndarray:
    """The largest magnitude in each row."""
    return np.maximum(rows.max(1, initial=0).astype(float), -rows.min(1, initial=0).astype(float))
