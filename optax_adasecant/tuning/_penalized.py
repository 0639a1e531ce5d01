"""Boardman and Trappenberg's method: anneal the error plus a charge for support vectors."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from ._checks import check_positive
from ._folds import Rows
from ._penalty import penalized_cost
from ._result import Evaluation, SearchResult
from ._space import Params
from ._svm import SelfTuningSVM, centre_or_best
from ._tasks import Measures
from ._validation import Fold, Setup, Validation


class PenalizedValidation(Validation):
    """The published cost: the error, plus a charge for the support vectors of a fit on all rows."""

    def __init__(self, setup: Setup, rows: Rows, penalized: Callable[..., float]) -> None:
        super().__init__(setup, rows, setup.splits)
        self._penalized = penalized

    def __call__(self, params: Params, *, final: bool = False) -> Measures:
        setup, n_rows = self.setup, len(self.rows)
        max_iter = setup.iteration_cap(n_rows, final=final)
        fit = partial(self._fit, params=params, max_iter=max_iter, final=final)
        # Kept distances round differently, which would change the walk that a seed gives.
        folds = self._folds(keep_distances=False)
        # First, so that a point where the solver stalls wastes one fit rather than one per fold.
        whole = np.arange(n_rows), np.arange(0)
        n_support = fit(Fold(self.rows, whole, setup.scaling, False)).n_support
        outcomes = list(setup.fold_map(fit, folds))
        measures = setup.task.measure(*self._pooled(outcomes, "predictions"))
        cost = self._penalized(measures["error"], n_support / n_rows, skill=measures["skill"])
        return {"cost": cost, "n_support": n_support, **measures}


@dataclass(kw_only=True, eq=False, repr=False)
class PenalizedSVM(SelfTuningSVM):
    """The base of `PenalizedSVC`, which documents it, and `PenalizedSVR`."""

    complexity_weight: float = 1.0
    complexity_exponent: float = 0.5

    _AUTO_SCALING = "minmax"

    def _check_params(self) -> None:
        super()._check_params()
        check_positive("complexity_weight", self.complexity_weight, or_zero=True)
        check_positive("complexity_exponent", self.complexity_exponent)

    def _search(
        self, setup: Setup, rows: Rows, time_budget: float | None
    ) -> tuple[Validation, SearchResult]:
        penalty = {"weight": self.complexity_weight, "exponent": self.complexity_exponent}
        cost = PenalizedValidation(setup, rows, partial(penalized_cost, **penalty))
        return cost, self._minimize(cost, time_budget)

    def _choose(self, result: SearchResult) -> Evaluation:
        return result.best if self.select == "best" else centre_or_best(result)
