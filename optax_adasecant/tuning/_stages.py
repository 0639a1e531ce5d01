"""The default search on data of any size: a descent on few rows, then on more while that pays."""

import math
import time
import traceback
import warnings
from numbers import Integral

from sklearn.exceptions import FitFailedWarning

from ._descent import descend, usual_start
from ._folds import Rows, Split, strata, thinned
from ._losses import MOST_GIVEN_UP, sparsest
from ._result import SearchResult
from ._scaling import Scaling
from ._search import SearchError
from ._space import Params, Ranges
from ._validation import LossValidation, Setup

# The most training rows of a fold in each stage of the default search.
STAGES = (1500, 4500, 13_500)
# Up to this many rows, the luck of one shuffle matters, so the folds are drawn twice.
FEW_ROWS = 750
# A later stage takes only as many folds as test this many rows.
ENOUGH_TESTED_ROWS = 4500
# Iterations are cheap on a smaller fold, so the short search allows it as many as on this one.
SMALL_FOLD = 1000


def descend_in_stages(
    setup: Setup,
    rows: Rows,
    ranges: Ranges,
    *,
    grows: bool,
    budget: int | None,
    time_budget: float | None,
    progress: bool,
) -> tuple[LossValidation, SearchResult]:
    """The last stage's cost and result. Unless the search `grows`, one stage has all the rows."""
    began = time.monotonic()
    scaling = Scaling.fit(rows.X, rows.weights, setup.scaling)
    usual = usual_start(scaling.transform(rows.X).var(axis=0).sum(), ranges)

    def stage(
        size: int, chosen: Params | None, seconds: float | None
    ) -> tuple[LossValidation, SearchResult]:
        cost = _stage_cost(setup, rows, size, is_first=chosen is None)
        result = descend(
            cost,
            ranges,
            start=chosen or usual,
            # More rows can show structure that fewer hid, but on the most a scan costs too much.
            scan_around=None if chosen and size == STAGES[-1] else usual,
            budget=budget,
            time_budget=seconds,
            progress=progress,
            random_state=setup.rng,
        )
        cost.free()
        return cost, result

    first, *later = STAGES if grows else [len(rows)]
    cost, result = stage(first, None, time_budget)
    for previous, size in zip(STAGES, later, strict=False):
        left = time_budget and time_budget - (time.monotonic() - began)
        is_over = result.stop_reason != "finished" or (left is not None and left <= 0)
        if is_over or cost.n_training < previous or len(rows) < 1.5 * previous:
            break
        try:
            cost, result = stage(size, sparsest([*result.evaluations, result.centre]).params, left)
        except SearchError as error:
            # Without a cause, the solver stalls on this many rows; the final fit may work longer.
            if error.__cause__:
                cause = "".join(traceback.format_exception(error.__cause__))
                message = f"The search failed on {size} rows; keeping its last stage.\n{cause}"
                warnings.warn(message, FitFailedWarning, stacklevel=6)
            break
        except KeyboardInterrupt:
            warnings.warn("Search interrupted; keeping its last stage.", stacklevel=6)
            break
        if result.evaluations[0].cost - result.best.cost <= 2 * MOST_GIVEN_UP:
            break
    return cost, result


def _stage_cost(setup: Setup, rows: Rows, size: int, *, is_first: bool) -> LossValidation:
    """The cost on folds of at most `size` training rows."""
    # Only then is each fold a fair sample, which can speak for the others.
    are_alike = isinstance(setup.cv, Integral) and rows.groups is None

    def draw(rows: Rows) -> list[Split]:
        splits = setup.splits(rows)
        if are_alike and len(rows) <= FEW_ROWS:
            splits += setup.splits(rows)
        labels = strata(rows, setup.task.stratify)
        splits = [thinned(split, labels, size, setup.rng) for split in splits]
        if are_alike and not is_first:
            return splits[: math.ceil(ENOUGH_TESTED_ROWS / len(splits[0][1]))]
        # Folds in the data's order would judge a point on its first rows alone.
        return [splits[index] for index in setup.rng.permutation(len(splits))]

    cost = LossValidation(setup, rows, draw)
    cost.max_iter = setup.iteration_cap(max(cost.n_training, SMALL_FOLD))
    if not setup.redraw_folds:
        cost.folds_before_dropping = 1 if are_alike else (len(cost.splits) + 1) // 2
    return cost
