"""What all searches share: recording, failures, progress, stopping and the centre of mass."""

import math
import time
import traceback
import warnings
from collections import Counter
from collections.abc import Callable, Mapping
from typing import Any, SupportsFloat, TypedDict

import numpy as np
from sklearn.exceptions import FitFailedWarning
from tqdm import tqdm

from ._centre import best_index, centre_of_mass, select_group
from ._checks import check_count, check_positive, naming
from ._result import Evaluation, SearchResult, StopReason
from ._space import Params, SearchSpace

Cost = Callable[[Params], SupportsFloat | Mapping[str, Any]]

# A short time budget should not end in an error because the first few points happened to fail.
_ATTEMPTS_PAST_DEADLINE = 10
# These tell of a mistake in the cost function, not of a bad point.
_PROGRAMMING_ERRORS = (AttributeError, ImportError, LookupError, NameError, SyntaxError, TypeError)


class SearchOptions(TypedDict, total=False):
    """The keyword arguments that every search takes.

    Attributes:
        random_state: A seed or a NumPy generator.
        time_budget: Seconds after which no new point is tried. The running evaluation and the
            centre's still finish.
        progress: Whether to show a progress bar (default True).
        radius: r, how near the best point the centre's group lies (default 1): in log units, or
            in fifths of a linear range.
        band: ξ, how far below the best score 1 − cost it lies, as a fraction (default 0.02).
    """

    random_state: int | np.random.Generator | None
    time_budget: float | None
    progress: bool
    radius: float
    band: float


class SearchError(ValueError):
    """Every evaluation of a search failed."""


class StallError(RuntimeError):
    """A solver reached its iteration cap. Searches expect that, so it gets no warning."""


class _OutOfTimeError(Exception):
    """Unwinds a strategy when the time budget is spent."""


class Recorder:
    """A strategy's view of a search: it evaluates points and keeps the record.

    Attributes:
        rng: The search's random numbers.
        evaluations: The record so far.
        path: Indices of the evaluations moved to, for a strategy that walks.
    """

    def __init__(
        self,
        cost: Cost,
        space: SearchSpace,
        rng: np.random.Generator,
        time_budget: float,
        bar: tqdm,
    ) -> None:
        self.rng = rng
        self.evaluations: list[Evaluation] = []
        self.path: list[int] = []
        self._cost, self._space, self._time_budget, self._bar = cost, space, time_budget, bar
        self._start = time.monotonic()
        self._lowest = math.inf
        self._failures: Counter[str] = Counter()
        self._surprises: Counter[str] = Counter()
        self._first_exception: Exception | None = None

    @property
    def time_spent(self) -> float:
        """The fraction of the time budget that is gone; 0 without one."""
        return (time.monotonic() - self._start) / self._time_budget

    def evaluate(self, point: np.ndarray) -> float:
        """Records and returns the cost at some coordinates; infinite if it fails."""
        may_stop = self._lowest < math.inf or len(self.evaluations) >= _ATTEMPTS_PAST_DEADLINE
        if may_stop and self.time_spent >= 1:
            raise _OutOfTimeError
        evaluation = self._call_cost(self._space.params(point))
        self.evaluations.append(evaluation)
        self._lowest = min(self._lowest, evaluation.cost)
        if evaluation.failure is not None:
            self._failures[evaluation.failure] += 1
        self._bar.set_postfix(best=self._lowest, failed=self._failures.total(), refresh=False)
        self._bar.update()
        return evaluation.cost

    def _call_cost(self, params: Params) -> Evaluation:
        try:
            returned = self._cost(dict(params))
        except _PROGRAMMING_ERRORS as error:
            error.add_note(f"The cost function was called with {params}.")
            raise
        except Exception as error:
            failure = f"{type(error).__name__}: {error}"
            if not isinstance(error, StallError):
                self._surprises[failure] += 1
                self._first_exception = self._first_exception or error
            return Evaluation(params, math.inf, failure=failure)
        cost, details = _cost_and_details(returned)
        if math.isfinite(cost):
            return Evaluation(params, cost, details)
        failure = f"the cost was {cost}"
        if cost != math.inf:  # which is how a cost function rules a point out
            self._surprises[failure] += 1
        return Evaluation(params, math.inf, details, failure)

    def _warn_of_failures(self) -> None:
        if self._surprises:
            message = f"{self._surprises.total()} of the search's evaluations failed. "
            message += _most_often(self._surprises)
            if self._first_exception is not None:
                lines = traceback.format_exception(self._first_exception)
                message += f"\nThe first error:\n{''.join(lines)}"
            warnings.warn(message, FitFailedWarning, stacklevel=4)

    def _summarize(self, stop_reason: StopReason, radius: float, band: float) -> SearchResult:
        space, evaluations = self._space, tuple(self.evaluations)
        costs = np.array([evaluation.cost for evaluation in evaluations])
        if not np.isfinite(costs).any():
            if stop_reason == "interrupted":
                raise KeyboardInterrupt
            message = f"All {len(evaluations)} evaluations failed. {_most_often(self._failures)}"
            raise SearchError(message) from self._first_exception

        points = np.array([space.point(evaluation.params) for evaluation in evaluations])
        index = best_index(points, costs, space)
        group = select_group(points, 1 - costs, index, space, radius=radius, band=band)
        point = centre_of_mass(points[group], 1 - costs[group])
        best = centre = evaluations[index]
        if point is not None and len(group) > 1:
            centre = Evaluation(space.params(point), math.nan)
            try:
                if stop_reason != "interrupted":
                    centre = self._call_cost(centre.params)
            except KeyboardInterrupt:
                stop_reason = "interrupted"
        return SearchResult(
            space=space,
            evaluations=evaluations,
            best=best,
            centre=centre if centre.failure is None else best,
            group=tuple(group.tolist()),
            path=tuple(self.path),
            stop_reason=stop_reason,
        )


def _cost_and_details(returned: Any) -> tuple[float, dict[str, Any]]:
    details = dict(returned) if isinstance(returned, Mapping) else {"cost": returned}
    try:
        return float(details.pop("cost")), details
    except (KeyError, TypeError, ValueError):
        raise TypeError(
            "The cost function must return a number, or a mapping with one under 'cost', "
            f"got {returned!r}."
        ) from None


def _most_often(failures: Counter[str]) -> str:
    return "Most often:" + "".join(f"\n  {n} × {why}" for why, n in failures.most_common(3))


def run_search(
    strategy: Callable[[Recorder], None],
    cost: Cost,
    space: SearchSpace,
    budget: int,
    *,
    random_state: int | np.random.Generator | None = None,
    time_budget: float | None = None,
    progress: bool = True,
    radius: float = 1.0,
    band: float = 0.02,
) -> SearchResult:
    """Runs a strategy: a function that calls `recorder.evaluate(point)` up to `budget` times.

    Every search is built on this. The keyword arguments are the `SearchOptions`.

    Raises:
        SearchError: If every evaluation failed.
    """
    if not callable(cost):
        raise ValueError(f"cost must be a function of a dict of parameters, got {cost!r}.")
    check_count("budget", budget)
    check_positive("radius", radius)
    check_positive("band", band, or_zero=True)
    if time_budget is not None:
        check_positive("time_budget", time_budget)

    with naming("random_state"):
        rng = np.random.default_rng(random_state)
    stop_reason: StopReason = "finished"
    with tqdm(total=budget, desc="Tuning", disable=not progress) as bar:
        recorder = Recorder(cost, space, rng, time_budget or math.inf, bar)
        try:
            strategy(recorder)
        except _OutOfTimeError:
            stop_reason = "time_budget"
        except KeyboardInterrupt:
            stop_reason = "interrupted"
    result = recorder._summarize(stop_reason, radius, band)
    recorder._warn_of_failures()
    if result.stop_reason == "interrupted":
        message = f"Search interrupted; keeping its {len(result.evaluations)} evaluations."
        warnings.warn(message, stacklevel=3)
    return result
