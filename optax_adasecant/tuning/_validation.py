"""The cross-validated cost of an SVM at a point."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
from sklearn import config_context
from sklearn.metrics.pairwise import euclidean_distances

from ._folds import Rows, Split, draw_splits
from ._losses import MOST_GIVEN_UP, mean_and_standard_error
from ._scaling import Scaling, ScalingMethod
from ._search import StallError
from ._space import Params
from ._tasks import Measures, Task

MAX_KEPT_DISTANCES = 25_000_000  # at most 200 MB
# A standard error from fewer rows is itself too uncertain to drop a point on.
FEWEST_ROWS_TO_DROP_ON = 30


@dataclass(frozen=True)
class Setup:
    """What stays the same throughout one call of an estimator's `fit`.

    Attributes:
        n_given: How many rows it was given.
        fold_map: An ordered `map`.
    """

    task: Task
    kernel: str
    scaling: ScalingMethod
    max_iter: int | None
    cv: Any
    redraw_folds: bool
    n_given: int
    fold_map: Callable[..., Iterator]
    rng: np.random.Generator

    def splits(self, rows: Rows) -> list[Split]:
        return draw_splits(self.cv, rows, self.n_given, stratify=self.task.stratify, rng=self.rng)

    def iteration_cap(self, n_rows: int, *, final: bool = False) -> int:
        """Most fits take a few iterations per row, but at a large C the solver can stall."""
        # The fit that is kept may work much harder than the many that are not.
        default = max(10_000, 50 * n_rows) * (100 if final else 1)
        return min(self.max_iter or default, 2**31 - 1)  # libsvm counts in 32 bits


@dataclass
class Fold:
    """One split of some rows, which may keep their distances to spare libsvm the kernel."""

    rows: Rows
    split: Split
    scaling: ScalingMethod
    keeps_distances: bool

    def inputs(self, params: Params) -> tuple[np.ndarray, np.ndarray]:
        """What to fit on and what to test on: RBF kernel values, or else scaled features."""
        if not self.keeps_distances:
            inputs = self._features()
        else:
            exponents = -float(params["gamma"]) * self._squared_distances
            inputs = np.exp(exponents, out=np.empty(exponents.shape))
        return inputs[: len(self.split[0])], inputs[len(self.split[0]) :]

    def _features(self) -> np.ndarray:
        train = self.split[0]
        scaling = Scaling.fit(self.rows.X[train], self.rows.weights[train], self.scaling)
        return scaling.transform(self.rows.X[np.concatenate(self.split)])

    @cached_property
    def _squared_distances(self) -> np.ndarray:
        features = self._features()
        # The distances come from dot products, which a large offset would drown.
        features -= features.mean(axis=0)
        distances = euclidean_distances(features, features[: len(self.split[0])], squared=True)
        # On a large fold, exp outweighs the solver. In single precision, which is all that libsvm
        # keeps of a kernel, it is nearly three times as quick.
        return distances.astype(np.float32) if distances.size > 250_000 else distances


class Outcome(NamedTuple):
    """What a fit on one fold gave. `scores` are margins or, for regression, the predictions."""

    tested: np.ndarray
    predictions: np.ndarray
    scores: np.ndarray
    n_support: int
    iterations: int


class Validation(ABC):
    """A cost function: the measures of an SVM at a point, pooled over folds.

    A `final` point is already chosen, so it is measured however slow or bad it is.
    """

    def __init__(self, setup: Setup, rows: Rows, draw: Callable[[Rows], list[Split]]) -> None:
        self.setup, self.rows, self.splits = setup, rows, draw(rows)
        self._draw = draw
        self._kept: list[Fold] = []

    @abstractmethod
    def __call__(self, params: Params, *, final: bool = False) -> Measures:
        """The "cost", and the measures behind it."""

    def free(self) -> None:
        """Lets go of the distances."""
        self._kept = []

    def _folds(self, *, keep_distances: bool) -> list[Fold]:
        redraw = self.setup.redraw_folds
        if redraw or not self._kept:
            splits = self._draw(self.rows) if redraw else self.splits
            self._kept = [
                Fold(self.rows, split, self.setup.scaling, keep_distances) for split in splits
            ]
        return self._kept

    def _fit(self, fold: Fold, params: Params, *, max_iter: int, final: bool) -> Outcome:
        training, tested = self.rows.take(fold.split[0]), fold.split[1]
        y = self.rows.y[tested]
        if np.all(training.y == training.y[0]):
            # libsvm refuses a single class, and there is only one thing to predict.
            return Outcome(tested, *self.setup.task.constant_outputs(training.y[0], y), 0, 0)
        kernel = "precomputed" if fold.keeps_distances else self.setup.kernel
        # `fit` has checked the data once, and scikit-learn's checks outweigh a small fit.
        with config_context(assume_finite=True, skip_parameter_validation=True):
            inputs, tests = fold.inputs(params)
            svm, target = self.setup.task.fit(inputs, training, params, kernel, max_iter)
            if svm.fit_status_ and not final:
                raise StallError(f"the solver did not converge within max_iter={max_iter}")
            outputs = self.setup.task.outputs(svm, target, tests, y) if len(y) else (y, y)
        return Outcome(tested, *outputs, len(svm.support_), int(np.max(svm.n_iter_)))

    def _pooled(self, outcomes: list[Outcome], field: str) -> tuple[np.ndarray, ...]:
        """The targets, the outputs and the weights of all the rows tested."""
        tested = np.concatenate([each.tested for each in outcomes])
        outputs = np.concatenate([getattr(each, field) for each in outcomes])
        return self.rows.y[tested], outputs, self.rows.weights[tested]


class LossValidation(Validation):
    """The default cost: the mean loss of the rows tested.

    Attributes:
        folds_before_dropping: From this many folds on, a point that is clearly worse than the best
            so far is dropped, and its cost is estimated from the gap. None runs every fold.
        max_iter: The solver's cap.
        iterations: How many the solver has taken in all.
    """

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.folds_before_dropping: int | None = None
        self.iterations = 0
        self.n_training = max(len(train) for train, _ in self.splits)
        self.max_iter = self.setup.iteration_cap(self.n_training)
        n_distances = sum(len(train) * (len(train) + len(test)) for train, test in self.splits)
        self._keep = self.setup.kernel == "rbf" and n_distances <= MAX_KEPT_DISTANCES
        self._lowest, self._leader = np.inf, []

    def __call__(self, params: Params, *, final: bool = False) -> Measures:
        max_iter = self.setup.iteration_cap(self.n_training, final=True) if final else self.max_iter
        fit = partial(self._fit, params=params, max_iter=max_iter, final=final)
        folds = self._folds(keep_distances=self._keep and not final)
        outcomes: list[Outcome] = []
        gap = None
        try:
            for outcome in self.setup.fold_map(fit, folds):
                outcomes.append(outcome)
                self.iterations += outcome.iterations
                if not final and len(outcomes) < len(folds) and (gap := self._gap(outcomes)):
                    break
        except StallError:
            self.iterations += max_iter
            raise
        loss, standard_error = mean_and_standard_error(*self._losses(outcomes))
        if not gap and loss < self._lowest:
            self._lowest, self._leader = loss, outcomes
        return {
            "cost": self._lowest + gap if gap else loss,
            "standard_error": standard_error,
            "dropped": bool(gap),
            "n_support": float(np.mean([each.n_support for each in outcomes])),
            "slow": bool(np.mean([each.iterations for each in outcomes]) > max_iter / 4),
            **self.setup.task.measure(*self._pooled(outcomes, "predictions")),
        }

    def _losses(self, outcomes: list[Outcome]) -> tuple[np.ndarray, np.ndarray]:
        return self.setup.task.losses(*self._pooled(outcomes, "scores"))

    def _gap(self, outcomes: list[Outcome]) -> float | None:
        """How far a point is behind the leader on the same rows, if that is beyond doubt."""
        is_early = len(outcomes) < (self.folds_before_dropping or np.inf)
        n_tested = sum(len(each.tested) for each in outcomes)
        if is_early or n_tested < FEWEST_ROWS_TO_DROP_ON or not self._leader:
            return None
        losses, weights = self._losses(outcomes)
        leading, _ = self._losses(self._leader[: len(outcomes)])
        gap, standard_error = mean_and_standard_error(losses - leading, weights)
        return gap if gap > 2 * standard_error + min(self._lowest, MOST_GIVEN_UP) else None
