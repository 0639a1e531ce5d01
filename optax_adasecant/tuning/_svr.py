"""The self-tuning support vector regressor."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import RegressorMixin
from sklearn.svm import SVR
from sklearn.utils import assert_all_finite

from ._folds import Rows
from ._scaling import Scaling
from ._svm import Model, Params, SelfTuningSVM


class SelfTuningSVR(RegressorMixin, SelfTuningSVM):
    """A support vector regressor that finds C, γ and ε together when it is fitted.

    The error in its cost is the cross-validated mean squared error over the variance of y. The
    target is standardized inside each fold, so C and ε are in standard deviations of y;
    predictions are in y's own units.

    It has the parameters and attributes of `SelfTuningSVC`, less those about classes.

    Attributes:
        best_params_: The chosen "C", "epsilon" and, for the RBF kernel, "gamma".
        cv_r2_: The cross-validated R² there. The search saw those folds, so it is optimistic.
    """

    @property
    def cv_r2_(self) -> float:
        return self._cv_measures["skill"]

    def predict(self, X: ArrayLike) -> np.ndarray:
        """The predicted target of each row."""
        X = self._check_features(X)
        return self._model.predict(X)

    def _extra_axes(self) -> list[str]:
        return ["epsilon"]

    def _encode_target(self, y: np.ndarray, weights: np.ndarray) -> np.ndarray:
        try:
            y = y.astype(np.float64)
        except ValueError as error:
            raise ValueError(f"y must be numeric; for labels use SelfTuningSVC: {error}") from None
        assert_all_finite(y, input_name="y")
        return y

    def _fit_model(self, rows: Rows, params: Params, max_iter: int) -> Model:
        features = Scaling.fit(rows.X, rows.weights, self.scaling)
        target = Scaling.fit(rows.y, rows.weights, "standard")
        settings: dict[str, Any] = {"kernel": self.kernel, "max_iter": max_iter, **params}
        svm = SVR(**settings)
        svm.fit(features.transform(rows.X), target.transform(rows.y), rows.weights)
        return Model(svm, features, target)

    def _measure(self, y: np.ndarray, predictions: np.ndarray, weights: np.ndarray) -> Params:
        deviation = float(Scaling.fit(y, weights, "standard").spread) or 1.0
        error = float(np.average(((predictions - y) / deviation) ** 2, weights=weights))
        return {"error": error, "skill": 1 - error}
