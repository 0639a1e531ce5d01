"""The self-tuning support vector classifiers."""

import math
import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets

from ._checks import check_choice, check_count, check_positive
from ._folds import Rows, balanced_subsets
from ._penalized import PenalizedSVM
from ._result import Evaluation, SearchResult
from ._svm import SelfTuningSVM
from ._tasks import Classification
from ._upgrade import upgraded
from ._validation import Setup, Validation


@dataclass(kw_only=True, eq=False, repr=False)
class SelfTuningSVC(ClassifierMixin, SelfTuningSVM):
    """A support vector classifier that finds C and γ when it is fitted.

    It makes a short search for the most accurate model, takes fewer support vectors only where
    cross-validation cannot tell the difference, and fits all rows there. `PenalizedSVC` trades
    accuracy for sparsity instead.

    Args:
        kernel: "rbf" or "linear".
        cv: A number of stratified, shuffled folds, "loo" for leave-one-out, a splitter, or
            (train, test) pairs. The first two keep identical rows together, and the `groups`
            given to `fit`.
        budget: How many points to try. Without it, the default search stops by itself and the
            others try 440.
        time_budget: Seconds after which no new point is tried.
        search: "auto", "anneal", "grid", "coarse_to_fine", "random", or a function called like
            `anneal`.
        ranges: A range, as for `anneal`, in place of any searched parameter's default.
        select: Whether to fit at the search's "centre" or its "best" point. "auto" takes the
            sparsest of the equally good points.
        tuning_size: Search on this many rows (an int) or this share of them (a float).
            Without it or a `budget`, the default search starts on a part of large data and grows.
        redraw_folds: Whether to shuffle the folds again for each evaluation.
        scaling: Features to [−1, 1] ("minmax"), to unit variance ("standard") or as given (None).
            "auto" is "standard".
        max_iter: The solver's iteration cap; a point that reaches it fails. By default 50 per row
            and at least 10,000, and 100 times that for the final fit.
        class_weight: "balanced" multiplies each class's C by the other class's share (normalized
            inverse frequencies for more classes). "search" makes the ratio of two classes' weights
            a further axis, around the balanced one. With either, the search scores the classes as
            equally important. A mapping gives the cost of an error on each label, for both fitting
            and scoring.
        balanced_subsets: For tiny sets: search on each balanced subset and take the median point.
        max_subsets: How many subsets to sample when there are more.
        n_jobs: Threads over which to spread the folds. The result does not depend on it.
        progress: Whether to show a progress bar.
        random_state: Seeds the folds, the subsets and the search.

    Attributes:
        best_params_: The chosen "C", "gamma" (RBF) and "weight_ratio" (if searched: the weight of
            `classes_[1]` over that of `classes_[0]`). They apply to the scaled features.
        cv_accuracy_: The cross-validated accuracy there, as a fraction. The search saw those
            folds, so it is optimistic. With `balanced_subsets`, the mean over the subsets.
        cv_cost_: The cost there.
        search_result_: The `SearchResult`: of the last stage if the search grew, and with
            `balanced_subsets` the one nearest the median.
        subset_results_: With `balanced_subsets`, each subset's `SearchResult`.
        subset_accuracy_: With `balanced_subsets`, the mean accuracy at each subset's own point.
        support_: The support vectors' row numbers in X.
        support_vectors_: Those rows, unscaled.
        n_support_: Their number per class.
        classes_: The labels.
        svm_: The fitted `SVC`, which takes scaled features and predicts indices into `classes_`.

    Example:
        >>> from sklearn.datasets import load_iris
        >>> model = SelfTuningSVC(random_state=0).fit(*load_iris(return_X_y=True))
        >>> sorted(model.best_params_)
        ['C', 'gamma']
    """

    class_weight: Literal["balanced", "search"] | Mapping[Any, float] | None = None
    balanced_subsets: bool = False
    max_subsets: int = 100

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(upgraded(self, state, SelfTuningSVC, PenalizedSVC))

    @property
    def cv_accuracy_(self) -> float:
        return self._cv_measures["accuracy"]

    def predict(self, X: ArrayLike) -> np.ndarray:
        """The predicted label of each row."""
        X = self._check_features(X)
        return self.classes_[self._model.predict(X)]

    def decision_function(self, X: ArrayLike) -> np.ndarray:
        """`SVC.decision_function`: positive for `classes_[1]`, or a column for each class."""
        X = self._check_features(X)
        return self.svm_.decision_function(self._model.features.transform(X))

    def _check_params(self) -> None:
        super()._check_params()
        check_count("max_subsets", self.max_subsets)
        if not isinstance(self.class_weight, Mapping):
            choices = [None, "balanced", "search"]
            check_choice("class_weight, unless it is a mapping,", self.class_weight, choices)

    def _extra_ranges(self, rows: Rows) -> dict[str, tuple[float, float]]:
        if self.class_weight != "search":
            return {}
        first, second = np.bincount(rows.y, rows.weights)
        balanced = float(first / second)
        return {"weight_ratio": (balanced * math.exp(-3), balanced * math.exp(3))}

    def _encode_target(self, y: np.ndarray, weights: np.ndarray) -> np.ndarray:
        check_classification_targets(y)
        self.classes_, counts = np.unique(y[weights > 0], return_counts=True)
        labels = self.classes_.tolist()
        if len(labels) < 2:
            raise ValueError(f"y needs two classes of positive weight, got one class: {labels}.")
        if self.class_weight == "search" and len(labels) > 2:
            raise ValueError(
                f"class_weight='search' needs two classes, got {len(labels)}; use 'balanced'."
            )
        if isinstance(self.class_weight, Mapping):
            for label, weight in self.class_weight.items():
                check_positive(f"class_weight[{label!r}]", weight)
                # As in scikit-learn, a spare label is fine if it cannot be a misspelling.
                if not all(known in self.class_weight for known in labels):
                    check_choice("Each label in class_weight", label, labels)
        if lone := self.classes_[counts == 1].tolist():
            problem = f"Classes {lone} have one row each, which cross-validation cannot score"
            if self.balanced_subsets:
                raise ValueError(f"{problem}; balanced_subsets needs two rows of every class.")
            warnings.warn(f"{problem}; the search will ignore them.", stacklevel=4)
        return np.searchsorted(self.classes_, y)

    def _task(self) -> Classification:
        given = self.class_weight
        weighting, prices = ("priced", given) if isinstance(given, Mapping) else (given, {})
        costs = np.array([prices.get(label, 1.0) for label in self.classes_.tolist()])
        return Classification(weighting, costs, self.balanced_subsets)

    def _tune(self, setup: Setup, rows: Rows) -> Evaluation:
        if not self.balanced_subsets:
            return super()._tune(setup, rows)

        subsets = balanced_subsets(rows.y, self.max_subsets, setup.rng)
        time_budget = self.time_budget and self.time_budget / len(subsets)
        searched: list[tuple[Validation, SearchResult]] = []
        try:
            for subset in subsets:
                searched.append(self._search(setup, rows.take(subset), time_budget))
                if searched[-1][1].stop_reason == "interrupted":
                    break
        except KeyboardInterrupt:
            if not searched:
                raise
            warnings.warn(f"Search interrupted; keeping {len(searched)} subsets.", stacklevel=4)

        self.subset_results_ = [result for _, result in searched]
        chosen = [self._choose(result) for result in self.subset_results_]
        self.subset_accuracy_ = float(np.mean([each.details["accuracy"] for each in chosen]))
        space = self.subset_results_[0].space
        points = np.array([space.point(each.params) for each in chosen])
        median = np.median(points, axis=0)
        nearest = np.argmin(np.linalg.norm(points - median, axis=1))
        self.search_result_ = self.subset_results_[nearest]

        params = space.params(median)
        reruns = [cost(params, final=True) for cost, _ in searched]
        means = {name: float(np.mean([rerun[name] for rerun in reruns])) for name in reruns[0]}
        return Evaluation(params, means.pop("cost"), means)


@dataclass(kw_only=True, eq=False, repr=False)
class PenalizedSVC(PenalizedSVM, SelfTuningSVC):
    """Boardman and Trappenberg's classifier, which trades accuracy for few support vectors.

    It anneals the cost E + λ·(support vectors / rows)^Γ over 440 points, where E is the
    cross-validated error rate (see `penalized_cost`), and fits at their centre of mass.

    It has the parameters and attributes of `SelfTuningSVC`. Here "auto" means "anneal" for
    `search`, "centre" for `select` and "minmax" for `scaling`.

    Args:
        complexity_weight: λ; 0 gives ordinary cross-validation.
        complexity_exponent: Γ.
    """
