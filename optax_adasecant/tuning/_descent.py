"""The default search for an SVM: a few likely points, then small steps from the best of them."""

import math
from collections.abc import Iterator, Mapping
from typing import Unpack

import numpy as np

from ._losses import is_complete, sparsest
from ._result import Evaluation, SearchResult
from ._search import Recorder, SearchOptions, run_search
from ._space import Params, Ranges, SearchSpace
from ._validation import LossValidation

# Moves are in powers of ten. The scan follows the ridge on which C·γ is constant, where the SVM
# turns linear, and reaches the narrow kernels that fine structure needs.
Move = Mapping[str, float]
SCAN: list[Move] = [
    {"C": c, "gamma": gamma}
    for c, gamma in [(0, 0), (1, -1), (0, -1), (0, 1), (1, 0), (-1, 0), (0, 2), (1, 1), (2, -2)]
]
STEPS: list[Move] = [
    {"epsilon": 0.3},
    {"gamma": -0.5},
    {"C": 0.5},
    {"C": 1, "gamma": -0.5},
    {"weight_ratio": 0.4},
]
# The limits with and without the scan: of points, and of the solver's work on each fold, counted
# in fits that reach the iteration cap.
WIDE_LIMITS, NARROW_LIMITS = (50, 2.5), (10, 1.5)


def usual_start(total_variance: float, ranges: Ranges) -> Params:
    """A point that suits most data, given the summed variance of the scaled features."""
    space = SearchSpace(ranges)
    middle = space.params((space.low + space.high) / 2)  # gives any ratio of class weights
    return middle | {"C": 3.0, "gamma": 0.5 / (total_variance or 1), "epsilon": 0.2}


def descend(
    cost: LossValidation,
    ranges: Ranges,
    *,
    start: Params,
    scan_around: Params | None,
    budget: int | None,
    **options: Unpack[SearchOptions],
) -> SearchResult:
    """Steps to a neighbour that is better, or as good and sparser, until there is none.

    Args:
        cost: The default cost.
        ranges: Log-scaled ranges of the SVM's parameters.
        start: The first point.
        scan_around: Where to look widely before stepping. None only adjusts `start` coarsely.
        budget: Try exactly this many points; None stops when more would not pay.
        **options: See `SearchOptions`.
    """
    space = SearchSpace(ranges)
    most_points, most_work = WIDE_LIMITS if scan_around else NARROW_LIMITS
    most_iterations = most_work * len(cost.splits) * cost.max_iter
    if budget is not None:
        most_points, most_iterations = budget, math.inf

    def strategy(recorder: Recorder) -> None:
        walk = _Walk(space, recorder, start)
        for point in walk.points(scan_around, endless=budget is not None):
            recorder.evaluate(point)
            walk.note_position()
            is_spent = recorder.path and cost.iterations > most_iterations
            if is_spent or len(recorder.evaluations) == most_points:
                return

    return run_search(strategy, cost, space, most_points, **options)


class _Walk:
    """Proposes points, each in the light of all evaluations before it."""

    def __init__(self, space: SearchSpace, recorder: Recorder, start: Params) -> None:
        self.space, self.recorder = space, recorder
        self.start = np.clip(space.point(start), space.low, space.high)
        self.seen: set[tuple[float, ...]] = set()

    @property
    def leader(self) -> Evaluation | None:
        return self.recorder.evaluations[self.recorder.path[-1]] if self.recorder.path else None

    @property
    def position(self) -> np.ndarray:
        return self.space.point(self.leader.params) if self.leader else self.start

    def note_position(self) -> None:
        evaluations = self.recorder.evaluations
        if is_complete(evaluations[-1]) and (leader := sparsest(evaluations)) is not self.leader:
            self.recorder.path.append(evaluations.index(leader))

    def points(self, scan_around: Params | None, *, endless: bool) -> Iterator[np.ndarray]:
        yield from self._unseen(self.start)
        if scan_around:
            middle = np.clip(self.space.point(scan_around), self.space.low, self.space.high)
            for move in SCAN:
                yield from self._unseen(middle + self._vector(move))
            yield from self._tube_for_the_noise()
        yield from self._lower_c_until_a_fit_converges()
        yield from self._steps(1)
        if scan_around:
            yield from self._steps(0.5)
        while endless:
            # What is left of a budget goes on random steps, from a thirtieth of the box to all.
            reach = self.space.width * 30 ** -self.recorder.rng.random()
            low, high = self.position - reach, self.position + reach
            yield self.recorder.rng.uniform(*np.clip([low, high], self.space.low, self.space.high))

    def _tube_for_the_noise(self) -> Iterator[np.ndarray]:
        """Under Gaussian noise, the best ε is about 0.6 of its standard deviation."""
        if self.leader and self.leader.cost and "epsilon" in self.space.names:
            tube = {"epsilon": 0.6 * math.sqrt(self.leader.cost)}
            yield from self._unseen(self.space.point(self.leader.params | tube))

    def _lower_c_until_a_fit_converges(self) -> Iterator[np.ndarray]:
        for decades in range(1, 12):
            if not self.leader:
                yield from self._unseen(self.start + self._vector({"C": -decades}))

    def _steps(self, length: float) -> Iterator[np.ndarray]:
        steps = [sign * length * self._vector(move) for move in STEPS for sign in (1, -1)]
        failures = 0
        while failures < len(steps):
            before = self.leader
            # A larger C makes a slow fit slower still, for a gain that is by then small.
            is_slow = before and before.details["slow"]
            if not (is_slow and steps[0] @ self._vector({"C": 1}) > 0):
                yield from self._unseen(self.position + steps[0])
            # A step that worked is tried again.
            failures = failures + 1 if self.leader is before else 0
            if failures:
                steps.append(steps.pop(0))

    def _vector(self, move: Move) -> np.ndarray:
        return math.log(10) * np.array([move.get(name, 0) for name in self.space.names])

    def _unseen(self, point: np.ndarray) -> Iterator[np.ndarray]:
        point = np.clip(point, self.space.low, self.space.high)
        if (key := tuple(point.round(6))) not in self.seen:
            self.seen.add(key)
            yield point
