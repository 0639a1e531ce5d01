"""Boardman and Trappenberg's simulated annealing, on the score S = 1 − cost."""

import math
from typing import Unpack

import numpy as np

from ._result import SearchResult
from ._search import Cost, Recorder, SearchOptions, run_search
from ._space import Ranges, SearchSpace

STEPS_PER_TEMPERATURE = 10
FINAL_TEMPERATURE = 0.01  # T_end / T₀


def temperature(spent: float, budget: int) -> float:
    """T/T₀ = (1 − δ)^level once a fraction of the budget is spent; δ follows from the budget."""
    levels = math.ceil(budget / STEPS_PER_TEMPERATURE)
    level = round(min(spent, 1) * budget) // STEPS_PER_TEMPERATURE
    return FINAL_TEMPERATURE ** (level / levels)


def propose(
    point: np.ndarray, heat: float, space: SearchSpace, rng: np.random.Generator
) -> np.ndarray:
    """x′ = x + σ·z − σ·x/10 with σ = R·T/T₀; coordinates that leave the box are redrawn.

    A choice has no neighbours to step to, so it is redrawn with probability √(T/T₀), else kept.
    """
    sigma = space.width * heat
    proposal = point + sigma * rng.standard_normal(len(point)) - sigma * (point - space.origin) / 10
    kept = (space.low <= proposal) & (proposal <= space.high)
    for axis in np.flatnonzero(space.is_choice):
        proposal[axis], kept[axis] = point[axis], rng.random() >= math.sqrt(heat)
    return np.where(kept, proposal, rng.uniform(space.low, space.high))


def accepts(score: float, proposed: float, rng: np.random.Generator) -> bool:
    """Takes any move that is no worse, and one in ten of those that lose under 10%.

    This is not the Metropolis rule: temperature only sets the size of the proposals.
    """
    if proposed == -math.inf:
        return False
    return proposed >= score or (score - proposed < 0.1 * abs(score) and rng.random() < 0.1)


def returns_to_best(score: float, best: float, rng: np.random.Generator) -> bool:
    """Once the walk is 10% below the best score, it jumps back one time in a hundred."""
    return score < best - 0.1 * abs(best) and rng.random() < 0.01


def anneal(
    cost: Cost, ranges: Ranges, *, budget: int = 440, **options: Unpack[SearchOptions]
) -> SearchResult:
    """Minimizes a cost by simulated annealing over named ranges.

    The walk cools over the evaluation budget or the time budget, whichever is going faster.
    A programming error in the cost, such as a `NameError`, is raised at once. An evaluation that
    raises anything else or is not finite is recorded as failed; the search goes on, and warns at
    its end unless the cost was `math.inf`. Ctrl-C ends it with a warning and returns what it has.

    Args:
        cost: Takes a dict of parameters. Returns a number, or a mapping with a "cost" entry and
            any details to keep. The method's thresholds suit costs between 0 and 1.
        ranges: For each name, `Linear`, `Integer`, `Choice` or a positive `(low, high)`, which is
            log-scaled.
        budget: How many points to try. The centre of mass takes one more evaluation.
        **options: `random_state`, `time_budget`, `progress`, `radius`, `band`: see `SearchOptions`.

    Raises:
        SearchError: If every evaluation failed.

    Example:
        >>> result = anneal(lambda p: (p["x"] - 3) ** 2, {"x": (0.01, 100)}, random_state=0)
        >>> round(result.centre.params["x"])
        3
    """
    space = SearchSpace(ranges)

    def walk(recorder: Recorder) -> None:
        rng = recorder.rng
        point, score = space.origin, -math.inf
        best_score, best_points = -math.inf, {}
        for step in range(budget):
            heat = temperature(max(step / budget, recorder.time_spent), budget)
            proposal = propose(point, heat, space, rng)
            proposed = 1 - recorder.evaluate(proposal)
            if accepts(score, proposed, rng):
                point, score = proposal, proposed
                recorder.path.append(step)
            if proposed > best_score:
                best_score, best_points = proposed, {}
            if proposed == best_score:
                best_points[step] = proposal
            if returns_to_best(score, best_score, rng):
                index = int(rng.choice(list(best_points)))
                point, score = best_points[index], best_score
                recorder.path.append(index)

    return run_search(walk, cost, space, budget, **options)
