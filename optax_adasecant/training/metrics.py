"""An epoch's line of `metrics.jsonl`, for classes or for real targets."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from optax_adasecant.training.data import Split
from optax_adasecant.training.loop import Scores


def of_epoch(
    scores: Sequence[Scores], splits: Sequence[Split], target_spread: float | None
) -> dict[str, float]:
    """From the scores of the training, validation and test splits."""
    errors = [float(score.error) for score in scores]
    held_out = list(zip(("valid", "test"), errors[1:], (s.labels for s in splits[1:]), strict=True))
    if target_spread is None:
        # Undoes float32's rounding, so that 230 mistakes in 10,000 rows read 0.023.
        shares = {f"{name}_error": round(e * len(y)) / len(y) for name, e, y in held_out}
        return {"train_nll": float(scores[0].nll), **shares}
    return {
        "train_rmse": math.sqrt(errors[0]) * target_spread,
        **{f"{name}_rmse": math.sqrt(error) * target_spread for name, error, _ in held_out},
        **{f"{name}_r2": r2(error, targets) for name, error, targets in held_out},
    }


def r2(squared_error: float, targets: np.ndarray) -> float:
    """The share of the variance that is explained. As in scikit-learn, 0 if there is none."""
    variance = float(np.var(targets, dtype=np.float64))
    return 1 - squared_error / variance if variance else 0.0


def validation_error(row: Mapping[str, Any]) -> float:
    """What the best epoch has least of."""
    return row.get("valid_error", row.get("valid_rmse", math.inf))


def summary(row: Mapping[str, Any]) -> str:
    if "train_nll" in row:
        line = (
            "training NLL {train_nll:.4g}, validation error {valid_error:.2%}, "
            "test error {test_error:.2%}"
        )
    else:
        line = (
            "training RMSE {train_rmse:.4g}, validation RMSE {valid_rmse:.4g} (R² {valid_r2:.4f}), "
            "test RMSE {test_rmse:.4g} (R² {test_r2:.4f})"
        )
    return line.format(**row)
