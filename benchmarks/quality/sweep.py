"""Runs a method on a workload, with a sweep of its rate if it is a tuned peer."""

import math
import statistics
from collections.abc import Callable, Iterable
from pathlib import Path

import jax

from benchmarks.quality import methods
from benchmarks.quality.task import Task, Trainer
from benchmarks.results import Results, rounded

SEEDS = (0, 1, 2)
MAX_GRID_POINTS = 15
# How many notches a sweep starts with on each side of its centre. Muon's runs cost the most.
GRID_RADIUS = {"nadamw": 2, "muon": 1}

Curve = list[float | None]


def final(curve: Curve) -> float:
    return math.inf if curve[-1] is None else curve[-1]


def rate_at(notch: int) -> float:
    """The half-decade grid."""
    return 10 ** (notch / 2)


def tune(run: Callable[[int, int], Curve], centre: int, radius: int) -> int:
    """Finds the best notch of the grid, given `run(notch, seed)`.

    One seed screens the rates. The best two get every seed, and the lower mean wins. The grid
    grows until the winner is not at its edge.
    """
    grid = list(range(centre - radius, centre + radius + 1))
    while len(grid) <= MAX_GRID_POINTS:
        finalists = sorted(grid, key=lambda notch: final(run(notch, SEEDS[0])))[:2]
        best = min(finalists, key=lambda n: statistics.fmean(final(run(n, s)) for s in SEEDS))
        if min(grid) < best < max(grid):
            return best
        grid.append(best - 1 if best == min(grid) else best + 1)
    raise RuntimeError(f"the best rate is still at the grid's edge, at {rate_at(grid[-1]):.0e}")


def trainer(task: Task, method: str) -> Trainer:
    if method in methods.TUNED:
        return Trainer(task, lambda rate: methods.TUNED[method](task, rate))
    return Trainer(task, lambda rate: (methods.UNTUNED_PEERS | methods.OURS)[method](task))


def path(folder: Path, workload: str, method: str) -> Path:
    return folder / method / f"{workload}.json"


def run_key(rate: str | None, seed: int) -> str:
    return f"rate {rate} seed {seed}" if rate else f"seed {seed}"


def measure(task: Task, method: str, results: Results) -> None:
    """Fills in every run that is missing, and a summary under the key "result"."""
    train, tuned = trainer(task, method), method in methods.TUNED

    def label(notch: int) -> str | None:
        return f"{rate_at(notch):.1e}" if tuned else None

    def run(notch: int, seed: int) -> Curve:
        rate, key = rate_at(notch), run_key(label(notch), seed)

        def compute() -> Curve:
            outcome = train(rate, seed)
            if outcome.observed:
                results.get(f"observed {key}", lambda: jax.tree.map(rounded, outcome.observed))
            return [rounded(x) for x in outcome.losses]

        return results.get(key, compute)

    centre = round(2 * math.log10(task.grid_centre))
    best = tune(run, centre, GRID_RADIUS[method]) if tuned else 0
    for seed in SEEDS:
        run(best, seed)
    results.get("result", lambda: {"steps": task.steps, "rate": label(best)})


def time_methods(task: Task, names: Iterable[str]) -> dict[str, float | None]:
    """Seconds for one run of each method, all timed in one sitting so that they compare."""
    return {name: rounded(trainer(task, name).seconds(task.grid_centre)) for name in names}
