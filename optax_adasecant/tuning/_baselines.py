"""The searches that annealing is compared with. Their arguments and result are `anneal`'s."""

import itertools
import math
from typing import Unpack

import numpy as np

from ._centre import best_index
from ._checks import check_count
from ._result import SearchResult
from ._search import Cost, Recorder, SearchOptions, run_search
from ._space import Ranges, SearchSpace

MAX_GRID_POINTS = 1_000_000


def random_search(
    cost: Cost, ranges: Ranges, *, budget: int = 440, **options: Unpack[SearchOptions]
) -> SearchResult:
    """Minimizes a cost over `budget` uniform points of the box. See `anneal` for the arguments."""
    space = SearchSpace(ranges)

    def sample(recorder: Recorder) -> None:
        for _ in range(budget):
            recorder.evaluate(recorder.rng.uniform(space.low, space.high))

    return run_search(sample, cost, space, budget, **options)


def grid_search(
    cost: Cost, ranges: Ranges, *, budget: int | None = None, **options: Unpack[SearchOptions]
) -> SearchResult:
    """Minimizes a cost over a log-spaced grid. See `anneal` for the arguments.

    The grid has at most `budget` points, or by default one per log unit, six on a linear range
    and every choice; more than a million are refused. It is visited in random order, so a search
    cut short has seen all parts. The default `radius` reaches the best point's neighbours.
    """
    space = SearchSpace(ranges)
    if budget is None:
        shape = _fitted_shape(space, np.maximum(space.width.round(), 1) + 1)
    else:
        shape = grid_shape(space, budget)
    points = grid_points(space, space.low, space.high, shape)
    # With a radius of one spacing or less, the centre could only ever be the best point.
    spacing = space.width / np.maximum(np.subtract(shape, 1), 1)
    options.setdefault("radius", max(1.0, 1.01 * spacing[~space.is_choice].max(initial=0)))

    def sweep(recorder: Recorder) -> None:
        for point in recorder.rng.permutation(points):
            recorder.evaluate(point)

    return run_search(sweep, cost, space, len(points), **options)


def coarse_to_fine_search(
    cost: Cost,
    ranges: Ranges,
    *,
    budget: int | None = None,
    rounds: int = 5,
    **options: Unpack[SearchOptions],
) -> SearchResult:
    """Minimizes a cost over grids that halve around the best point, after Staelin (2003).

    Each of the `rounds` grids has an equal share of `budget`, or by default five points per axis.
    A small budget buys fewer rounds, choices are never narrowed, and no point is evaluated twice.
    See `anneal` for the rest.
    """
    space = SearchSpace(ranges)
    check_count("rounds", rounds)
    shape = _fitted_shape(space, np.full(len(space.names), 5))
    if budget is not None:
        check_count("budget", budget)
        # Fewer than three points per axis would never look inside the box.
        fewest = math.prod(_fitted_shape(space, np.full(len(space.names), 3)))
        rounds = min(rounds, max(budget // fewest, 1))
        shape = grid_shape(space, budget // rounds)

    def refine(recorder: Recorder) -> None:
        seen: dict[tuple[float, ...], float] = {}
        low, width = space.low, space.width
        for _ in range(rounds):
            for point in recorder.rng.permutation(grid_points(space, low, low + width, shape)):
                if (key := tuple(point.round(10))) not in seen:
                    seen[key] = recorder.evaluate(point)
            points, costs = np.array(list(seen)), np.array(list(seen.values()))
            incumbent = points[best_index(points, costs, space)]
            width = width / 2
            low = np.clip(incumbent - width / 2, space.low, space.high - width)

    return run_search(refine, cost, space, rounds * math.prod(shape), **options)


def grid_shape(space: SearchSpace, budget: int) -> list[int]:
    """Points per axis, as nearly equal as can be, with at most `budget` in all.

    Choices are served first, since no other point stands in for an option that is left out.
    """
    check_count("budget", budget)
    _check_grid_size(budget)
    shape = [1] * len(space.names)
    for axes in (np.flatnonzero(space.is_choice), np.flatnonzero(~space.is_choice)):
        while growing := [axis for axis in axes if shape[axis] < space.axes[axis].size]:
            axis = min(growing, key=shape.__getitem__)
            if math.prod(shape) // shape[axis] * (shape[axis] + 1) > budget:
                break
            shape[axis] += 1
    return shape


def _fitted_shape(space: SearchSpace, counts: np.ndarray) -> list[int]:
    """`counts` points per axis, but no more than it has values, and all of a choice's."""
    counts = np.where(space.is_choice, math.inf, counts)
    return [int(min(count, axis.size)) for count, axis in zip(counts, space.axes, strict=True)]


def grid_points(
    space: SearchSpace, low: np.ndarray, high: np.ndarray, shape: list[int]
) -> np.ndarray:
    """A row per point of an even grid from `low` to `high`."""
    _check_grid_size(math.prod(shape))
    sides = zip(space.axes, low, high, shape, strict=True)
    return np.array(list(itertools.product(*(axis.grid(*side) for axis, *side in sides))))


def _check_grid_size(size: int) -> None:
    if size > MAX_GRID_POINTS:
        raise ValueError(
            f"A grid of {size:,} points is past the limit of {MAX_GRID_POINTS:,}. "
            "Pass a smaller budget."
        )
