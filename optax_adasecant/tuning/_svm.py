"""What the self-tuning classifier and regressor share: the cost of a point, and `fit`."""

import math
import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Literal, Self

import numpy as np
from joblib import effective_n_jobs
from numpy.typing import ArrayLike
from sklearn import config_context
from sklearn.base import BaseEstimator, is_classifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_array, check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from ._annealing import anneal
from ._baselines import coarse_to_fine_search, grid_search, random_search
from ._checks import check_choice, check_count, check_positive
from ._folds import Rows, Split, as_splitter, draw_splits, draw_subset
from ._penalty import penalized_cost
from ._result import Evaluation, SearchResult
from ._scaling import Scaling, ScalingMethod
from ._space import Ranges, SearchSpace

Params = dict[str, float]
PointCost = Callable[..., dict[str, float]]

SEARCHES = {
    "anneal": anneal,
    "grid": grid_search,
    "coarse_to_fine": coarse_to_fine_search,
    "random": random_search,
}
DEFAULT_RANGES = {
    "C": (math.exp(-5.5), math.exp(15.5)),
    "gamma": (math.exp(-15.5), math.exp(5.5)),
    "epsilon": (math.exp(-8), math.exp(1)),
    "weight_ratio": (math.exp(-3), math.exp(3)),
}


def iteration_cap(n_rows: int) -> int:
    """Most fits take a few iterations per row, but at a large C the solver can stall."""
    return max(10_000, 50 * n_rows)


@dataclass(frozen=True)
class Model:
    """A fitted scikit-learn SVM, with the scalings that it was fitted under."""

    svm: Any
    features: Scaling
    target: Scaling | None = None

    def predict(self, X: np.ndarray) -> np.ndarray:
        predictions = self.svm.predict(self.features.transform(X))
        return predictions if self.target is None else self.target.inverse_transform(predictions)


class SelfTuningSVM(BaseEstimator, ABC):
    """The base of `SelfTuningSVC`, which documents the parameters, and `SelfTuningSVR`."""

    def __init__(
        self,
        *,
        kernel: Literal["rbf", "linear"] = "rbf",
        cv: Any = 5,
        budget: int = 440,
        time_budget: float | None = None,
        search: str | Callable[..., SearchResult] = "anneal",
        ranges: Ranges | None = None,
        complexity_weight: float = 1.0,
        complexity_exponent: float = 0.5,
        select: Literal["centre", "best"] = "centre",
        tuning_size: int | float | None = None,
        redraw_folds: bool = False,
        scaling: ScalingMethod = "minmax",
        max_iter: int | None = None,
        n_jobs: int | None = None,
        progress: bool = False,
        random_state: int | np.random.RandomState | None = None,
    ) -> None:
        self.kernel = kernel
        self.cv = cv
        self.budget = budget
        self.time_budget = time_budget
        self.search = search
        self.ranges = ranges
        self.complexity_weight = complexity_weight
        self.complexity_exponent = complexity_exponent
        self.select = select
        self.tuning_size = tuning_size
        self.redraw_folds = redraw_folds
        self.scaling: ScalingMethod = scaling
        self.max_iter = max_iter
        self.n_jobs = n_jobs
        self.progress = progress
        self.random_state = random_state

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Searches for the SVM's parameters, then fits it on all rows.

        Args:
            X: Dense, numeric features without missing values.
            y: The targets.
            sample_weight: Weights for both fitting and scoring; only their ratios matter.
            groups: Labels of rows that must stay in the same fold.
        """
        self._check_params()
        state = vars(self)
        previous = dict(state)
        for name in previous:
            if name.endswith("_") or name == "_model":
                del state[name]
        try:
            self._fit(self._check_data(X, y, sample_weight, groups))
        except BaseException:
            # Lose nothing: keep this search if only the final fit was cut short, else the last fit.
            if "search_result_" not in state:
                state.clear()
                state.update(previous)
            raise
        return self

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_model")

    @abstractmethod
    def _extra_axes(self) -> list[str]:
        """The parameters searched besides the kernel's."""

    @abstractmethod
    def _encode_target(self, y: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Checks `y` and converts it to numbers."""

    @abstractmethod
    def _fit_model(self, rows: Rows, params: Params, max_iter: int) -> Model:
        """Fits the scalings and the SVM, on these rows alone."""

    @abstractmethod
    def _measure(self, y: np.ndarray, predictions: np.ndarray, weights: np.ndarray) -> Params:
        """The "error", the "skill" and any other measures of pooled predictions."""

    def _fit(self, given: Rows) -> None:
        rng = np.random.default_rng(check_random_state(self.random_state).randint(2**31 - 1))
        # libsvm would drop weightless rows itself, but then misnumbers the support vectors.
        rows = given.take(np.flatnonzero(given.weights))
        cv = as_splitter(self.cv)

        with _fold_map(self.n_jobs) as fold_map, warnings.catch_warnings():
            # During the search, a solver that stops at its cap is a failed evaluation.
            warnings.simplefilter("ignore", ConvergenceWarning)

            def cost_on(subset: Rows) -> PointCost:
                def draw() -> list[Split]:
                    return draw_splits(
                        cv, subset, len(given), stratify=is_classifier(self), rng=rng
                    )

                def cost(params: Params, *, final: bool = False) -> dict[str, float]:
                    splits = draw() if self.redraw_folds else first_splits
                    return self._cost(params, subset, splits, fold_map, final=final)

                first_splits = draw()
                return cost

            chosen = self._tune(self._tuning_rows(rows, rng), cost_on, rng)

        self.best_params_ = dict(chosen.params)
        self.cv_cost_ = chosen.cost
        self._cv_measures = chosen.details
        self._model = self._fit_model(rows, chosen.params, self._max_iter(rows, final=True))
        self.svm_ = self._model.svm
        self.support_ = rows.index[self.svm_.support_]
        self.support_vectors_ = rows.X[self.svm_.support_]
        self.n_support_ = self.svm_.n_support_
        self.n_iter_ = self.svm_.n_iter_

    def _tune(
        self, rows: Rows, cost_on: Callable[[Rows], PointCost], rng: np.random.Generator
    ) -> Evaluation:
        self.search_result_ = self._search(cost_on(rows), self.time_budget, rng)
        return self._choose(self.search_result_)

    def _search(
        self, cost: PointCost, time_budget: float | None, rng: np.random.Generator
    ) -> SearchResult:
        search = self.search if callable(self.search) else SEARCHES[self.search]
        return search(
            cost,
            self._ranges(),
            budget=self.budget,
            time_budget=time_budget,
            progress=self.progress,
            random_state=rng,
        )

    def _choose(self, result: SearchResult) -> Evaluation:
        """The centre, unless Ctrl-C left it unevaluated or it fell in a hole in the group."""
        best, centre = result.best, result.centre
        if self.select == "best" or math.isnan(centre.cost):
            return best
        return best if centre.details["skill"] < best.details["skill"] / 2 else centre

    def _cost(
        self,
        params: Params,
        rows: Rows,
        splits: list[Split],
        fold_map: Callable[..., Iterator],
        *,
        final: bool,
    ) -> dict[str, float]:
        """The penalized, cross-validated cost of a point, with the measures behind it.

        A `final` point is already chosen, so it is measured rather than failed for being slow.
        """
        max_iter = self._max_iter(rows, final=final)

        def fit(training: Rows) -> Model:
            model = self._fit_model(training, params, max_iter)
            if model.svm.fit_status_ and not final:
                raise RuntimeError(f"the solver did not converge within max_iter={max_iter}")
            return model

        def predict(split: Split) -> np.ndarray:
            training, test = rows.take(split[0]), split[1]
            if np.all(training.y == training.y[0]):
                # libsvm refuses a single class, and there is only one thing to predict.
                return np.full(len(test), training.y[0])
            with _unchecked():
                return fit(training).predict(rows.X[test])

        # First, so that a point where the solver stalls wastes one fit rather than one per fold.
        with _unchecked():
            n_support = len(fit(rows).svm.support_)
        predictions = np.concatenate(list(fold_map(predict, splits)))
        tested = np.concatenate([test for _, test in splits])
        measures = self._measure(rows.y[tested], predictions, rows.weights[tested])
        cost = penalized_cost(
            measures["error"],
            n_support / len(rows),
            skill=measures["skill"],
            weight=self.complexity_weight,
            exponent=self.complexity_exponent,
        )
        return {"cost": cost, "n_support": n_support, **measures}

    def _max_iter(self, rows: Rows, *, final: bool) -> int:
        # The fit that is kept may work much harder than the thousands that are not.
        default = iteration_cap(len(rows)) * (100 if final else 1)
        return min(self.max_iter or default, 2**31 - 1)  # libsvm counts in 32 bits

    def _ranges(self) -> Ranges:
        names = ["C", *(["gamma"] if self.kernel == "rbf" else []), *self._extra_axes()]
        custom = SearchSpace(self.ranges).ranges if self.ranges else {}
        for name in custom:
            check_choice("With these settings, each name in ranges", name, names)
        return {name: DEFAULT_RANGES[name] for name in names} | custom

    def _tuning_rows(self, rows: Rows, rng: np.random.Generator) -> Rows:
        size = self.tuning_size
        if size is None:
            return rows
        if isinstance(size, float):
            size = math.ceil(size * len(rows))
        if size >= len(rows):
            return rows
        strata = rows.y if is_classifier(self) else np.zeros(len(rows))
        return rows.take(draw_subset(strata, size, rng))

    def _check_params(self) -> None:
        check_choice("kernel", self.kernel, ["rbf", "linear"])
        check_choice("select", self.select, ["centre", "best"])
        check_choice("scaling", self.scaling, ["minmax", "standard", None])
        if not callable(self.search):
            check_choice("search", self.search, SEARCHES)
        check_positive("complexity_weight", self.complexity_weight, or_zero=True)
        check_positive("complexity_exponent", self.complexity_exponent)
        if self.time_budget is not None:
            check_positive("time_budget", self.time_budget)
        if self.max_iter is not None:
            check_count("max_iter", self.max_iter)
        size = self.tuning_size
        if size is not None and not (isinstance(size, float) and 0 < size <= 1):
            check_count("tuning_size, unless it is a fraction in (0, 1],", size, minimum=2)

    def _check_data(self, X: Any, y: Any, sample_weight: Any, groups: Any) -> Rows:
        _check_no_missing_labels("y", y)
        X, y = validate_data(self, X, y, dtype=np.float64, order="C", ensure_min_samples=2)
        weights = np.ones(len(y))
        if sample_weight is not None:
            weights = _check_column("sample_weight", sample_weight, len(y), np.float64)
            if weights.min() < 0 or not weights.any():
                raise ValueError("sample_weight must not be negative, nor zero for all rows.")
            # Weights multiply C, so their unit would otherwise shift the range searched.
            weights = weights / weights[weights > 0].mean()
        if groups is not None:
            _check_no_missing_labels("groups", groups)
            groups = _check_column("groups", groups, len(y), None)
        return Rows(X, self._encode_target(y, weights), weights, groups, np.arange(len(y)))

    def _check_features(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        return np.asarray(validate_data(self, X, dtype=np.float64, order="C", reset=False))


def _check_column(name: str, values: Any, length: int, dtype: Any) -> np.ndarray:
    if (shape := np.asarray(values).shape) != (length,):
        raise ValueError(f"{name} must have shape ({length},), one entry per row, got {shape}.")
    return check_array(values, ensure_2d=False, dtype=dtype, input_name=name)


def _check_no_missing_labels(name: str, values: Any) -> None:
    """scikit-learn reports a NaN, but trips over None and pandas.NA with an obscure TypeError."""
    labels = np.asarray(values)
    if labels.ndim and labels.dtype == object:
        for row, label in enumerate(labels.ravel()):
            if label is None or type(label).__name__ == "NAType":
                raise ValueError(f"{name} has a missing value in row {row}.")


def _unchecked() -> Any:
    """Skips scikit-learn's checks, which `fit` has made once and which outweigh a small fit."""
    return config_context(assume_finite=True, skip_parameter_validation=True)


@contextmanager
def _fold_map(n_jobs: int | None) -> Iterator[Callable[..., Iterator]]:
    """An ordered `map` over folds. Threads suffice because libsvm releases the GIL."""
    workers = effective_n_jobs(n_jobs)  # pyright: ignore[reportArgumentType]
    if workers == 1:
        yield map
    else:
        with ThreadPoolExecutor(workers) as pool:
            yield pool.map
