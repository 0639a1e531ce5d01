"""The self-tuning support vector regressors."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import RegressorMixin
from sklearn.utils import assert_all_finite

from ._folds import Rows
from ._penalized import PenalizedSVM
from ._svm import SelfTuningSVM
from ._tasks import Regression
from ._upgrade import upgraded


class SelfTuningSVR(RegressorMixin, SelfTuningSVM):
    """A support vector regressor that finds C, γ and ε together when it is fitted.

    Its cost is the cross-validated 1 − R². The target is standardized inside each fold, so C and ε
    are in standard deviations of y; predictions are in y's own units.

    It has the parameters and attributes of `SelfTuningSVC`, less those about classes.

    Attributes:
        best_params_: The chosen "C", "epsilon" and, for the RBF kernel, "gamma".
        cv_r2_: The cross-validated R² there. The search saw those folds, so it is optimistic.
    """

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(upgraded(self, state, SelfTuningSVR, PenalizedSVR))

    @property
    def cv_r2_(self) -> float:
        return self._cv_measures["skill"]

    def predict(self, X: ArrayLike) -> np.ndarray:
        """The predicted target of each row."""
        X = self._check_features(X)
        return self._model.predict(X)

    def _extra_ranges(self, rows: Rows) -> dict[str, tuple[float, float]]:
        return {"epsilon": (math.exp(-8), math.exp(1))}

    def _encode_target(self, y: np.ndarray, weights: np.ndarray) -> np.ndarray:
        try:
            y = y.astype(np.float64)
        except ValueError as error:
            raise ValueError(f"y must be numeric; for labels use SelfTuningSVC: {error}") from None
        assert_all_finite(y, input_name="y")
        return y

    def _task(self) -> Regression:
        return Regression()


@dataclass(kw_only=True, eq=False, repr=False)
class PenalizedSVR(PenalizedSVM, SelfTuningSVR):
    """`PenalizedSVC`'s method for regression. The error in its cost is 1 − R²."""
