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
    """Minimizes a cost over `budget` log-uniform points. See `anneal` for the arguments."""
    space = SearchSpace(ranges)

    def sample(recorder: Recorder) -> None:
        for _ in range(budget):
            recorder.evaluate(recorder.rng.uniform(space.low, space.high))

    return run_search(sample, cost, space, budget, **options)


def grid_search(
    cost: Cost, ranges: Ranges, *, budget: int | None = None, **options: Unpack[SearchOptions]
) -> SearchResult:
    """Minimizes a cost over a log-spaced grid. See `anneal` for the arguments.

    The grid has at most `budget` points, or by default a spacing of one log unit; more than a
    million are refused. It is visited in random order, so a search cut short has seen all parts.
    The default `radius` reaches the best point's neighbours along each axis.
    """
    space = SearchSpace(ranges)
    if budget is None:
        shape = [max(round(width), 1) + 1 if width else 1 for width in space.width]
    else:
        shape = grid_shape(space, budget)
    points = grid_points(space.low, space.high, shape)
    # With a radius of one spacing or less, the centre could only ever be the best point.
    spacing = space.width / np.maximum(np.subtract(shape, 1), 1)
    options.setdefault("radius", max(1.0, 1.01 * spacing.max()))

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
    A small budget buys fewer rounds, and no point is evaluated twice. See `anneal` for the rest.
    """
    space = SearchSpace(ranges)
    check_count("rounds", rounds)
    shape = [5 if width else 1 for width in space.width]
    if budget is not None:
        check_count("budget", budget)
        # Fewer than three points per axis would never look inside the box.
        rounds = min(rounds, max(budget // 3 ** int(np.count_nonzero(space.width)), 1))
        shape = grid_shape(space, budget // rounds)

    def refine(recorder: Recorder) -> None:
        seen: dict[tuple[float, ...], float] = {}
        low, width = space.low, space.width
        for _ in range(rounds):
            for point in recorder.rng.permutation(grid_points(low, low + width, shape)):
                if (key := tuple(point.round(10))) not in seen:
                    seen[key] = recorder.evaluate(point)
            points, costs = np.array(list(seen)), np.array(list(seen.values()))
            incumbent = points[best_index(points, costs, space.origin)]
            width = width / 2
            low = np.clip(incumbent - width / 2, space.low, space.high - width)

    return run_search(refine, cost, space, rounds * math.prod(shape), **options)


def grid_shape(space: SearchSpace, budget: int) -> list[int]:
    """Points per axis, as nearly equal as can be, with at most `budget` in all."""
    check_count("budget", budget)
    _check_grid_size(budget)
    shape = [1] * len(space.names)
    for axis in itertools.cycle(np.flatnonzero(space.width)):
        if math.prod(shape) // shape[axis] * (shape[axis] + 1) > budget:
            break
        shape[axis] += 1
    return shape


def grid_points(low: np.ndarray, high: np.ndarray, shape: list[int]) -> np.ndarray:
    """A row per point of an even grid; an axis with a single point gets its middle."""
    _check_grid_size(math.prod(shape))
    axes = [
        np.linspace(start, stop, count) if count > 1 else [(start + stop) / 2]
        for start, stop, count in zip(low, high, shape, strict=True)
    ]
    return np.array(list(itertools.product(*axes)))


def _check_grid_size(size: int) -> None:
    if size > MAX_GRID_POINTS:
        raise ValueError(
            f"A grid of {size:,} points is past the limit of {MAX_GRID_POINTS:,}. "
            "Pass a smaller budget."
        )
