"""How an SVM is fitted and scored, for classes and for numbers."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from sklearn.svm import SVC, SVR

from ._folds import Rows
from ._losses import brier_losses, pairwise_outcomes
from ._scaling import Scaling
from ._space import Params

Measures = dict[str, float]
Outputs = tuple[np.ndarray, np.ndarray]


@dataclass(frozen=True)
class Classification:
    """Classes that are numbered from 0.

    Attributes:
        weighting: "balanced", "search", "priced" or None.
        costs: What an error on each class costs: 1 unless it is priced.
        from_subsets: Whether C is chosen on balanced subsets.
    """

    weighting: str | None
    costs: np.ndarray
    from_subsets: bool
    stratify: ClassVar = True

    def fit(
        self, inputs: np.ndarray, rows: Rows, params: Params, kernel: str, max_iter: int
    ) -> tuple[SVC, None]:
        """The SVM fitted to these rows' scaled features or kernel values, and y's scaling."""
        kernel_params = {name: value for name, value in params.items() if name != "weight_ratio"}
        # The seed is never used, but without one SVC draws from NumPy's global generator.
        svm = SVC(kernel=kernel, max_iter=max_iter, random_state=0, **kernel_params)
        weights = rows.weights * self._class_weights(rows, params)[rows.y]
        return svm.fit(inputs, rows.y, weights), None

    def outputs(self, svm: Any, target: Any, inputs: np.ndarray, y: np.ndarray) -> Outputs:
        """The predictions of a fold's SVM, and the scores that `losses` takes."""
        svm.decision_function_shape = "ovo"
        return pairwise_outcomes(svm.decision_function(inputs), svm.classes_, y)

    def constant_outputs(self, constant: Any, y: np.ndarray) -> Outputs:
        """The same for a model that predicts a constant."""
        return np.full(len(y), constant), np.where(y == constant, 1.0, -1.0)

    def losses(self, y: np.ndarray, scores: np.ndarray, weights: np.ndarray) -> Outputs:
        """Each row's loss in the default cost, and its weight there."""
        weights = self._scoring_weights(y, weights)
        return brier_losses(scores, weights), weights

    def measure(self, y: np.ndarray, predictions: np.ndarray, weights: np.ndarray) -> Measures:
        """The "error", the "skill" and any other measures of pooled predictions."""
        wrong = predictions != y
        # Unless the user has priced the errors, missing a rare class altogether shows no skill.
        importance = self.costs if self.weighting == "priced" else _inverse_totals(y, weights)
        return {
            "error": float(np.average(wrong, weights=self._scoring_weights(y, weights))),
            "skill": _skill(y, wrong, weights * importance[y]),
            "accuracy": float(np.average(~wrong, weights=weights)),
        }

    def _scoring_weights(self, y: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """A search that counted rows alone would undo the class weights of the fit."""
        is_balanced = self.weighting in ("balanced", "search")
        return weights * (_inverse_totals(y, weights) if is_balanced else self.costs)[y]

    def _class_weights(self, rows: Rows, params: Params) -> np.ndarray:
        """The factor on each class's C."""
        if self.weighting == "balanced":
            inverse = _inverse_totals(rows.y, rows.weights)
            return inverse / inverse.sum()
        weights = self.costs
        if self.weighting == "search":
            weights = np.array([1, params["weight_ratio"]]) / (1 + params["weight_ratio"])
        if self.from_subsets:
            # All rows together then weigh what a balanced subset did when C was chosen.
            inverse = _inverse_totals(rows.y, np.ones(len(rows)))
            return weights[: len(inverse)] * inverse / inverse.max()
        return weights


class Regression:
    """The same methods for a numeric target, which is standardized for each fit."""

    stratify = False

    def fit(
        self, inputs: np.ndarray, rows: Rows, params: Params, kernel: str, max_iter: int
    ) -> tuple[SVR, Scaling]:
        target = Scaling.fit(rows.y, rows.weights, "standard")
        svm = SVR(kernel=kernel, max_iter=max_iter, **params)
        # SVR takes no seed and needs none, yet without one it draws from NumPy's global generator.
        svm.random_state = 0
        return svm.fit(inputs, target.transform(rows.y), rows.weights), target

    def outputs(self, svm: Any, target: Any, inputs: np.ndarray, y: np.ndarray) -> Outputs:
        predictions = target.inverse_transform(svm.predict(inputs))
        return predictions, predictions

    def constant_outputs(self, constant: Any, y: np.ndarray) -> Outputs:
        predictions = np.full(len(y), constant)
        return predictions, predictions

    def losses(self, y: np.ndarray, scores: np.ndarray, weights: np.ndarray) -> Outputs:
        deviation = float(Scaling.fit(y, weights, "standard").spread) or 1.0
        return ((scores - y) / deviation) ** 2, weights

    def measure(self, y: np.ndarray, predictions: np.ndarray, weights: np.ndarray) -> Measures:
        error = float(np.average(self.losses(y, predictions, weights)[0], weights=weights))
        return {"error": error, "skill": 1 - error}


Task = Classification | Regression


def _inverse_totals(y: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """1 / (total weight) of each class; 0 for one that is absent."""
    totals = np.bincount(y, weights)
    return np.divide(1, totals, out=np.zeros_like(totals), where=totals > 0)


def _skill(y: np.ndarray, wrong: np.ndarray, weights: np.ndarray) -> float:
    """The share of the best constant predictor's weighted error that a model removes."""
    totals = np.sort(np.bincount(y, weights))
    constant_error = totals[:-1].sum()
    return float(1 - weights[wrong].sum() / constant_error) if constant_error else 0.0
