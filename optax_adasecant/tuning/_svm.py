"""What the self-tuning classifier and regressor share: their settings, and `fit`."""

import math
import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, Self

import numpy as np
from joblib import effective_n_jobs
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, is_classifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_random_state
from sklearn.utils.metadata_routing import get_routing_for_object
from sklearn.utils.validation import check_is_fitted, validate_data

from ._annealing import anneal
from ._baselines import coarse_to_fine_search, grid_search, random_search
from ._checks import check_choice, check_count, check_positive, naming
from ._folds import Rows, as_splitter, draw_subset, strata
from ._inputs import check_no_missing_labels, checked_groups, checked_weights
from ._losses import is_complete, sparsest
from ._ranges import Choice, Range
from ._result import Evaluation, SearchResult
from ._scaling import Scaling, ScalingMethod
from ._space import Params, Ranges, SearchSpace
from ._stages import descend_in_stages
from ._tasks import Task
from ._validation import LossValidation, Setup, Validation

SEARCHES = {
    "auto": anneal,  # where the descent does not apply
    "anneal": anneal,
    "grid": grid_search,
    "coarse_to_fine": coarse_to_fine_search,
    "random": random_search,
}
PUBLISHED_BUDGET = 440
C_RANGE, GAMMA_RANGE = (math.exp(-5.5), math.exp(15.5)), (math.exp(-15.5), math.exp(5.5))
KERNEL_RANGES = {"rbf": {"C": C_RANGE, "gamma": GAMMA_RANGE}, "linear": {"C": C_RANGE}}


@dataclass(frozen=True)
class Model:
    """A fitted scikit-learn SVM, with the scalings that it was fitted under."""

    svm: Any
    features: Scaling
    target: Scaling | None = None

    def predict(self, X: np.ndarray) -> np.ndarray:
        predictions = self.svm.predict(self.features.transform(X))
        return predictions if self.target is None else self.target.inverse_transform(predictions)


@dataclass(kw_only=True, eq=False, repr=False)
class SelfTuningSVM(BaseEstimator, ABC):
    """The base of `SelfTuningSVC`, which documents the parameters, and `SelfTuningSVR`."""

    kernel: Literal["rbf", "linear"] = "rbf"
    cv: Any = 5
    budget: int | None = None
    time_budget: float | None = None
    search: str | Callable[..., SearchResult] = "auto"
    ranges: Ranges | None = None
    select: Literal["auto", "centre", "best"] = "auto"
    tuning_size: int | float | None = None
    redraw_folds: bool = False
    scaling: Literal["auto"] | ScalingMethod = "auto"
    max_iter: int | None = None
    n_jobs: int | None = None
    progress: bool = False
    random_state: int | np.random.RandomState | None = None

    _AUTO_SCALING: ClassVar[ScalingMethod] = "standard"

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

    def get_metadata_routing(self) -> Any:
        """Asks for `groups` as `cv` would, unless `set_fit_request` has said otherwise."""
        routing: Any = super().get_metadata_routing()
        if routing.fit.requests.get("groups") is None:
            splitter: Any = get_routing_for_object(self.cv)
            states_its_needs = hasattr(self.cv, "get_metadata_routing")
            alias = splitter.split.requests.get("groups", not states_its_needs)
            routing.fit.add_request(param="groups", alias=alias)
        return routing

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_model")

    @abstractmethod
    def _extra_ranges(self, rows: Rows) -> dict[str, tuple[float, float]]:
        """The default ranges of the parameters searched besides the kernel's."""

    @abstractmethod
    def _encode_target(self, y: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Checks `y` and converts it to numbers."""

    @abstractmethod
    def _task(self) -> Task:
        """How to fit and score the encoded target."""

    def _fit(self, given: Rows) -> None:
        with naming("random_state"):
            seed = check_random_state(self.random_state).randint(2**31 - 1)
        rng = np.random.default_rng(seed)
        # libsvm would drop weightless rows itself, but then misnumbers the support vectors.
        rows = given.take(np.flatnonzero(given.weights))
        with warnings.catch_warnings(), _fold_map(self.n_jobs) as fold_map:
            # During the search, a solver that stops at its cap is a failed evaluation.
            warnings.simplefilter("ignore", ConvergenceWarning)
            setup = Setup(
                task=self._task(),
                kernel=self.kernel,
                scaling=self._AUTO_SCALING if self.scaling == "auto" else self.scaling,
                max_iter=self.max_iter,
                cv=as_splitter(self.cv),
                redraw_folds=self.redraw_folds,
                n_given=len(given),
                fold_map=fold_map,
                rng=rng,
            )
            chosen = self._tune(setup, self._tuning_rows(rows, rng))

        self.best_params_ = dict(chosen.params)
        self.cv_cost_ = chosen.cost
        self._cv_measures = chosen.details
        self._model = self._final_model(setup, rows, chosen.params)
        self.svm_ = self._model.svm
        self.support_ = rows.index[self.svm_.support_]
        self.support_vectors_ = rows.X[self.svm_.support_]
        self.n_support_ = self.svm_.n_support_
        self.n_iter_ = self.svm_.n_iter_

    def _tune(self, setup: Setup, rows: Rows) -> Evaluation:
        _, self.search_result_ = self._search(setup, rows, self.time_budget)
        return self._choose(self.search_result_)

    def _search(
        self, setup: Setup, rows: Rows, time_budget: float | None
    ) -> tuple[Validation, SearchResult]:
        """The cost function, and the result of minimizing it."""
        ranges = self._ranges(rows)
        if self.search != "auto" or any(isinstance(each, Range) for each in ranges.values()):
            cost = LossValidation(setup, rows, setup.splits)
            return cost, self._minimize(cost, time_budget)
        return descend_in_stages(
            setup,
            rows,
            ranges,
            grows=self.budget is None and self.tuning_size is None,
            budget=self.budget,
            time_budget=time_budget,
            progress=self.progress,
        )

    def _minimize(self, cost: Validation, time_budget: float | None) -> SearchResult:
        result = (self.search if callable(self.search) else SEARCHES[self.search])(
            cost,
            self._ranges(cost.rows),
            budget=self.budget or PUBLISHED_BUDGET,
            time_budget=time_budget,
            progress=self.progress,
            random_state=cost.setup.rng,
        )
        cost.free()
        return result

    def _choose(self, result: SearchResult) -> Evaluation:
        if self.select == "auto":
            return sparsest([*result.evaluations, result.centre])
        return result.best if self.select == "best" else centre_or_best(result)

    def _final_model(self, setup: Setup, rows: Rows, params: Params) -> Model:
        features = Scaling.fit(rows.X, rows.weights, setup.scaling)
        inputs, max_iter = features.transform(rows.X), setup.iteration_cap(len(rows), final=True)
        svm, target = setup.task.fit(inputs, rows, params, self.kernel, max_iter)
        return Model(svm, features, target)

    def _ranges(self, rows: Rows) -> Ranges:
        ranges = KERNEL_RANGES[self.kernel] | self._extra_ranges(rows)
        if self.ranges is None or (isinstance(self.ranges, Mapping) and not self.ranges):
            return ranges
        custom = SearchSpace(self.ranges)
        for name, axis in zip(custom.names, custom.axes, strict=True):
            check_choice("With these settings, each name in ranges", name, ranges)
            for value in axis.options if isinstance(axis, Choice) else [axis.value(axis.bounds[0])]:
                check_positive(f"Each value in ranges[{name!r}]", value, or_zero=name == "epsilon")
        return ranges | custom.ranges

    def _tuning_rows(self, rows: Rows, rng: np.random.Generator) -> Rows:
        size = self.tuning_size
        if size is None:
            return rows
        if isinstance(size, float):
            size = math.ceil(size * len(rows))
        if size >= len(rows):
            return rows
        return rows.take(draw_subset(strata(rows, is_classifier(self)), size, rng))

    def _check_params(self) -> None:
        check_choice("kernel", self.kernel, KERNEL_RANGES)
        check_choice("select", self.select, ["auto", "centre", "best"])
        check_choice("scaling", self.scaling, ["auto", "minmax", "standard", None])
        if not callable(self.search):
            check_choice("search", self.search, SEARCHES)
        if self.budget is not None:
            check_count("budget", self.budget)
        if self.time_budget is not None:
            check_positive("time_budget", self.time_budget)
        if self.max_iter is not None:
            check_count("max_iter", self.max_iter)
        size = self.tuning_size
        if size is not None and not (isinstance(size, float) and 0 < size <= 1):
            check_count("tuning_size, unless it is a fraction in (0, 1],", size, minimum=2)

    def _check_data(self, X: Any, y: Any, sample_weight: Any, groups: Any) -> Rows:
        check_no_missing_labels("y", y)
        X, y = validate_data(self, X, y, dtype=np.float64, order="C", ensure_min_samples=2)
        weights, groups = checked_weights(sample_weight, len(y)), checked_groups(groups, len(y))
        return Rows(X, self._encode_target(y, weights), weights, groups, np.arange(len(y)))

    def _check_features(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        return np.asarray(validate_data(self, X, dtype=np.float64, order="C", reset=False))


def centre_or_best(result: SearchResult) -> Evaluation:
    """The centre of mass, unless it failed or fell in a hole in its group."""
    best, centre = result.best, result.centre
    is_sound = is_complete(centre) and centre.details["skill"] >= best.details["skill"] / 2
    return centre if is_sound else best


@contextmanager
def _fold_map(n_jobs: int | None) -> Iterator[Callable[..., Iterator]]:
    """An ordered `map` over folds. Threads suffice because libsvm releases the GIL."""
    with naming("n_jobs"):
        workers = effective_n_jobs(n_jobs)  # pyright: ignore[reportArgumentType]
    if workers == 1:
        yield map
    else:
        with ThreadPoolExecutor(workers) as pool:
            yield pool.map
