"""What a search returns."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from ._space import Params, SearchSpace

StopReason = Literal["finished", "time_budget", "interrupted"]


@dataclass(frozen=True)
class Evaluation:
    """One call of the cost function.

    Attributes:
        params: What it was called with.
        cost: What it returned; infinite if it failed.
        details: The other entries, if it returned a mapping.
        failure: Why it failed, or None.
    """

    params: Params
    cost: float
    details: Mapping[str, Any] = field(default_factory=dict)
    failure: str | None = None


@dataclass(frozen=True, repr=False)
class SearchResult:
    """Every evaluation of a search, its best point and its centre of mass.

    Attributes:
        space: The ranges searched.
        evaluations: Every point that the search tried, in order, failures included.
        best: The evaluation of lowest cost; of equals, the one nearest the origin.
        centre: The evaluation at the centre of mass, made after the search. It is `best` if that
            evaluation failed. After Ctrl-C it is not made, and the cost is NaN.
        group: Indices of the evaluations that the centre averages.
        path: Indices of the evaluations that annealing moved to; empty for other searches.
        stop_reason: "finished", "time_budget" or "interrupted".
    """

    space: SearchSpace
    evaluations: tuple[Evaluation, ...]
    best: Evaluation
    centre: Evaluation
    group: tuple[int, ...]
    path: tuple[int, ...]
    stop_reason: StopReason

    def __repr__(self) -> str:
        def describe(evaluation: Evaluation) -> str:
            params = (f"{name}={as_text(value)}" for name, value in evaluation.params.items())
            return f"cost {evaluation.cost:.4g} at {', '.join(params)}"

        return (
            f"<SearchResult: {len(self.evaluations)} evaluations, {np.isinf(self.costs).sum()} "
            f"failed, {self.stop_reason}; best {describe(self.best)}; "
            f"centre {describe(self.centre)}>"
        )

    @property
    def points(self) -> np.ndarray:
        """The coordinates (see `SearchSpace`): a row per evaluation, a column per name."""
        return np.array([self.space.point(evaluation.params) for evaluation in self.evaluations])

    @property
    def costs(self) -> np.ndarray:
        """The cost of each evaluation."""
        return np.array([evaluation.cost for evaluation in self.evaluations])


def as_text(value: Any) -> str:
    """A parameter's value in brief: a float to four digits, a function by its name."""
    return f"{value:.4g}" if isinstance(value, float) else str(getattr(value, "__name__", value))
