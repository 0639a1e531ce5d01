"""Checks of the columns that `fit` takes beside X."""

from typing import Any

import numpy as np
from sklearn.utils import check_array


def checked_weights(sample_weight: Any, length: int) -> np.ndarray:
    if sample_weight is None:
        return np.ones(length)
    weights = _checked_column("sample_weight", sample_weight, length, np.float64)
    if weights.min() < 0 or not weights.any():
        raise ValueError("sample_weight must not be negative, nor zero for all rows.")
    # Weights multiply C, so their unit would otherwise shift the range searched.
    return weights / weights[weights > 0].mean()


def checked_groups(groups: Any, length: int) -> np.ndarray | None:
    if groups is None:
        return None
    check_no_missing_labels("groups", groups)
    return _checked_column("groups", groups, length, None)


def _checked_column(name: str, values: Any, length: int, dtype: Any) -> np.ndarray:
    if (shape := np.asarray(values).shape) != (length,):
        raise ValueError(f"{name} must have shape ({length},), one entry per row, got {shape}.")
    return check_array(values, ensure_2d=False, dtype=dtype, input_name=name)


def check_no_missing_labels(name: str, values: Any) -> None:
    """scikit-learn reports a NaN, but trips over None and pandas.NA with an obscure TypeError."""
    labels = np.asarray(values)
    if labels.ndim and labels.dtype == object:
        for row, label in enumerate(labels.ravel()):
            if label is None or type(label).__name__ == "NAType":
                raise ValueError(f"{name} has a missing value in row {row}.")
