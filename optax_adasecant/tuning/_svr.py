"""The self-tuning support vector regressor."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import RegressorMixin
from sklearn.svm import SVR
from sklearn.utils import assert_all_finite

from ._folds import Rows
from ._scaling import Scaling
from ._space import Params
from ._svm import Outputs, SelfTuningSVM
from ._validation import Measures


class SelfTuningSVR(RegressorMixin, SelfTuningSVM):
    """A support vector regressor that finds C, γ and ε together when it is fitted.

    Its cost, or the error in the published cost, is the cross-validated 1 − R². The target is
    standardized inside each fold, so C and ε are in standard deviations of y; predictions are in
    y's own units.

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

    def _fit_svm(
        self, inputs: np.ndarray, rows: Rows, params: Params, kernel: str, max_iter: int
    ) -> tuple[SVR, Scaling]:
        target = Scaling.fit(rows.y, rows.weights, "standard")
        svm = SVR(kernel=kernel, max_iter=max_iter, **params)
        # SVR takes no seed and needs none, yet without one it draws from NumPy's global generator.
        svm.random_state = 0
        return svm.fit(inputs, target.transform(rows.y), rows.weights), target

    def _outputs(self, svm: SVR, target: Scaling, inputs: np.ndarray, y: np.ndarray) -> Outputs:
        predictions = target.inverse_transform(svm.predict(inputs))
        return predictions, predictions

    def _constant_outputs(self, constant: Any, y: np.ndarray) -> Outputs:
        predictions = np.full(len(y), constant)
        return predictions, predictions

    def _losses(self, y: np.ndarray, scores: np.ndarray, weights: np.ndarray) -> Outputs:
        deviation = float(Scaling.fit(y, weights, "standard").spread) or 1.0
        return ((scores - y) / deviation) ** 2, weights

    def _measure(self, y: np.ndarray, predictions: np.ndarray, weights: np.ndarray) -> Measures:
        error = float(np.average(self._losses(y, predictions, weights)[0], weights=weights))
        return {"error": error, "skill": 1 - error}
