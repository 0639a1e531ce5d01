"""What the self-tuning classifier and regressor share: their settings, and `fit`."""

import math
import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Literal, Self

import numpy as np
from joblib import effective_n_jobs
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, is_classifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_random_state
from sklearn.utils.metadata_routing import get_routing_for_object
from sklearn.utils.validation import check_is_fitted, validate_data

from ._checks import check_choice, check_count, check_positive, naming
from ._folds import Rows, as_splitter, draw_subset, strata
from ._inputs import check_no_missing_labels, checked_groups, checked_weights
from ._losses import is_complete, sparsest
from ._ranges import Choice
from ._result import Evaluation, SearchResult
from ._scaling import Scaling, ScalingMethod
from ._space import Params, Ranges, SearchSpace
from ._tuner import SEARCHES, Tuner
from ._validation import Measures

Outputs = tuple[np.ndarray, np.ndarray]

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
        budget: int | None = None,
        time_budget: float | None = None,
        search: str | Callable[..., SearchResult] = "auto",
        ranges: Ranges | None = None,
        complexity_weight: float | None = None,
        complexity_exponent: float | None = None,
        select: Literal["auto", "centre", "best"] = "auto",
        tuning_size: int | float | None = None,
        redraw_folds: bool = False,
        scaling: Literal["auto"] | ScalingMethod = "auto",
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
        self.scaling: Literal["auto"] | ScalingMethod = scaling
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
    def _extra_axes(self) -> list[str]:
        """The parameters searched besides the kernel's."""

    @abstractmethod
    def _encode_target(self, y: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Checks `y` and converts it to numbers."""

    @abstractmethod
    def _fit_svm(
        self, inputs: np.ndarray, rows: Rows, params: Params, kernel: str, max_iter: int
    ) -> tuple[Any, Scaling | None]:
        """The SVM fitted to these rows' scaled features or kernel values, and y's scaling."""

    @abstractmethod
    def _outputs(self, svm: Any, target: Any, inputs: np.ndarray, y: np.ndarray) -> Outputs:
        """The predictions of a fold's SVM, and the scores that `_losses` takes."""

    @abstractmethod
    def _constant_outputs(self, constant: Any, y: np.ndarray) -> Outputs:
        """The same for a model that predicts a constant."""

    @abstractmethod
    def _measure(self, y: np.ndarray, predictions: np.ndarray, weights: np.ndarray) -> Measures:
        """The "error", the "skill" and any other measures of pooled predictions."""

    @abstractmethod
    def _losses(self, y: np.ndarray, scores: np.ndarray, weights: np.ndarray) -> Outputs:
        """Each row's loss in the default cost, and its weight there."""

    @property
    def _is_published(self) -> bool:
        """Whether the settings left open are the paper's. Naming its penalty asks for them."""
        return bool(self._penalty())

    def _penalty(self) -> dict[str, float]:
        given = {"weight": self.complexity_weight, "exponent": self.complexity_exponent}
        return {name: value for name, value in given.items() if value is not None}

    @property
    def _scaling(self) -> ScalingMethod:
        if self.scaling == "auto":
            return "minmax" if self._is_published else "standard"
        return self.scaling

    def _fit(self, given: Rows) -> None:
        with naming("random_state"):
            seed = check_random_state(self.random_state).randint(2**31 - 1)
        rng = np.random.default_rng(seed)
        # libsvm would drop weightless rows itself, but then misnumbers the support vectors.
        rows = given.take(np.flatnonzero(given.weights))
        with warnings.catch_warnings(), _fold_map(self.n_jobs) as fold_map:
            # During the search, a solver that stops at its cap is a failed evaluation.
            warnings.simplefilter("ignore", ConvergenceWarning)
            tuner = Tuner(self, as_splitter(self.cv), len(given), fold_map, rng)
            chosen = self._tune(self._tuning_rows(rows, rng), tuner)

        self.best_params_ = dict(chosen.params)
        self.cv_cost_ = chosen.cost
        self._cv_measures = chosen.details
        self._model = self._final_model(rows, chosen.params)
        self.svm_ = self._model.svm
        self.support_ = rows.index[self.svm_.support_]
        self.support_vectors_ = rows.X[self.svm_.support_]
        self.n_support_ = self.svm_.n_support_
        self.n_iter_ = self.svm_.n_iter_

    def _tune(self, rows: Rows, tuner: Tuner) -> Evaluation:
        _, self.search_result_ = tuner.search(rows, self.time_budget)
        return self._choose(self.search_result_)

    def _choose(self, result: SearchResult) -> Evaluation:
        best, centre = result.best, result.centre
        if self.select == "auto" and not self._is_published:
            return sparsest([*result.evaluations, centre])
        if self.select == "best" or not is_complete(centre):
            return best
        # The centre can fall in a hole in the group.
        return best if centre.details["skill"] < best.details["skill"] / 2 else centre

    def _final_model(self, rows: Rows, params: Params) -> Model:
        features = Scaling.fit(rows.X, rows.weights, self._scaling)
        max_iter = self._max_iter(len(rows), final=True)
        svm, target = self._fit_svm(features.transform(rows.X), rows, params, self.kernel, max_iter)
        return Model(svm, features, target)

    def _max_iter(self, n_rows: int, *, final: bool) -> int:
        # The fit that is kept may work much harder than the many that are not.
        default = iteration_cap(n_rows) * (100 if final else 1)
        return min(self.max_iter or default, 2**31 - 1)  # libsvm counts in 32 bits

    def _ranges(self) -> Ranges:
        names = ["C", *(["gamma"] if self.kernel == "rbf" else []), *self._extra_axes()]
        ranges = {name: DEFAULT_RANGES[name] for name in names}
        if self.ranges is None or (isinstance(self.ranges, Mapping) and not self.ranges):
            return ranges
        custom = SearchSpace(self.ranges)
        for name, axis in zip(custom.names, custom.axes, strict=True):
            check_choice("With these settings, each name in ranges", name, names)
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
        check_choice("kernel", self.kernel, ["rbf", "linear"])
        check_choice("select", self.select, ["auto", "centre", "best"])
        check_choice("scaling", self.scaling, ["auto", "minmax", "standard", None])
        if not callable(self.search):
            check_choice("search", self.search, ["auto", *SEARCHES])
        for name, value in self._penalty().items():
            check_positive(f"complexity_{name}", value, or_zero=name == "weight")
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
