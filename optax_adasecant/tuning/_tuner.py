"""One fit's search: which method it uses, on which folds, and on how many of their rows."""

import math
import time
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn.base import is_classifier

from ._annealing import anneal
from ._baselines import coarse_to_fine_search, grid_search, random_search
from ._descent import descend, usual_start
from ._folds import Rows, Split, draw_splits, strata, thinned
from ._losses import MOST_GIVEN_UP, sparsest
from ._ranges import Range
from ._result import SearchResult
from ._scaling import Scaling
from ._search import SearchError
from ._space import Params
from ._validation import LossValidation, PenalizedValidation, Validation

if TYPE_CHECKING:
    from ._svm import SelfTuningSVM

SEARCHES = {
    "anneal": anneal,
    "grid": grid_search,
    "coarse_to_fine": coarse_to_fine_search,
    "random": random_search,
}
PUBLISHED_BUDGET = 440
# The most training rows of a fold in each stage of the default search.
STAGES = (1500, 4500, 13_500)
# Up to this many rows, the luck of one shuffle matters, so the folds are drawn twice.
FEW_ROWS = 750
# A later stage takes only as many folds as test this many rows.
ENOUGH_TESTED_ROWS = 4500
# Iterations are cheap on a smaller fold, so the short search allows it as many as on this one.
SMALL_FOLD = 1000


@dataclass(frozen=True)
class Tuner:
    """Runs the search that an estimator's settings ask for.

    Attributes:
        cv: The estimator's, checked.
        n_given: How many rows `fit` was given.
        fold_map: An ordered `map`.
    """

    estimator: "SelfTuningSVM"
    cv: Any
    n_given: int
    fold_map: Callable[..., Iterator]
    rng: np.random.Generator

    def search(self, rows: Rows, time_budget: float | None) -> tuple[Validation, SearchResult]:
        """The search's result, and the cost function that it holds values of."""
        estimator = self.estimator
        ranges, is_published = estimator._ranges(), estimator._is_published
        search = estimator.search
        if search == "auto":
            is_plain = not any(isinstance(each, Range) for each in ranges.values())
            if is_plain and not is_published:
                return self._descend_in_stages(rows, time_budget)
            search = "anneal"
        kind = PenalizedValidation if is_published else LossValidation
        cost = kind(estimator, rows, lambda: self._splits(rows), self.fold_map)
        result = (search if callable(search) else SEARCHES[search])(
            cost,
            ranges,
            budget=estimator.budget or PUBLISHED_BUDGET,
            time_budget=time_budget,
            progress=estimator.progress,
            random_state=self.rng,
        )
        cost.free()
        return cost, result

    def _descend_in_stages(
        self, rows: Rows, time_budget: float | None
    ) -> tuple[Validation, SearchResult]:
        """Searches with few training rows, then adjusts with more for as long as that pays."""
        estimator, began = self.estimator, time.monotonic()
        grows = estimator.budget is None and estimator.tuning_size is None
        first, *later = STAGES if grows else [len(rows)]
        scaling = Scaling.fit(rows.X, rows.weights, estimator._scaling)
        usual = usual_start(scaling.transform(rows.X).var(axis=0).sum())
        cost, result = self._stage(rows, first, usual, None, time_budget)

        for previous, size in zip(STAGES, later, strict=False):
            left = time_budget and time_budget - (time.monotonic() - began)
            is_over = result.stop_reason != "finished" or (left is not None and left <= 0)
            if is_over or cost.n_training < previous or len(rows) < 1.5 * previous:
                break
            chosen = sparsest([*result.evaluations, result.centre]).params
            try:
                cost, result = self._stage(rows, size, usual, chosen, left)
            except SearchError:
                break  # The solver stalls on this many rows; the final fit may work far longer.
            except KeyboardInterrupt:
                warnings.warn("Search interrupted; keeping its last stage.", stacklevel=6)
                break
            if result.evaluations[0].cost - result.best.cost <= 2 * MOST_GIVEN_UP:
                break
        return cost, result

    def _stage(
        self,
        rows: Rows,
        size: int,
        usual: Params,
        chosen: Params | None,
        time_budget: float | None,
    ) -> tuple[LossValidation, SearchResult]:
        """A descent on `size` training rows, from the point `chosen` a stage before, if any."""
        estimator = self.estimator
        # Only then is each fold a fair sample, which can speak for the others.
        are_alike = isinstance(self.cv, Integral) and rows.groups is None

        def draw() -> list[Split]:
            splits = self._splits(rows)
            if are_alike and len(rows) <= FEW_ROWS:
                splits += self._splits(rows)
            labels = strata(rows, is_classifier(estimator))
            splits = [thinned(split, labels, size, self.rng) for split in splits]
            if are_alike and chosen:
                return splits[: math.ceil(ENOUGH_TESTED_ROWS / len(splits[0][1]))]
            # Folds in the data's order would judge a point on its first rows alone.
            return [splits[index] for index in self.rng.permutation(len(splits))]

        cost = LossValidation(estimator, rows, draw, self.fold_map)
        cost.max_iter = estimator._max_iter(max(cost.n_training, SMALL_FOLD), final=False)
        if not estimator.redraw_folds:
            cost.folds_before_dropping = 1 if are_alike else (len(cost.splits) + 1) // 2
        result = descend(
            cost,
            estimator._ranges(),
            start=chosen or usual,
            # More rows can show structure that fewer hid, but on the most a scan costs too much.
            scan_around=None if chosen and size == STAGES[-1] else usual,
            budget=estimator.budget,
            time_budget=time_budget,
            progress=estimator.progress,
            random_state=self.rng,
        )
        cost.free()
        return cost, result

    def _splits(self, rows: Rows) -> list[Split]:
        stratify = is_classifier(self.estimator)
        return draw_splits(self.cv, rows, self.n_given, stratify=stratify, rng=self.rng)
