"""Which runs a method gets on a workload, and where they are kept.

Each choice here is a function of the runs that it asks for. Given a `Runs` that trains, it makes
them. Given one that only looks them up, it tells the report which were chosen.
"""

import functools
import math
import statistics
from collections.abc import Callable, Container
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.optimizers import OPTIMIZERS
from benchmarks.quality.workloads import DEVELOPMENT, WORKLOADS
from benchmarks.results import Results
from benchmarks.search import best_notch

Curve = list[float | None]  # None where the loss was not finite
Runs = Callable[[str, str, int | None, int], Curve]  # by optimizer, workload, notch and seed


class Method(NamedTuple):
    optimizer: str
    one_rate: bool = False  # for all workloads, in place of a search on each

    @property
    def label(self) -> str:
        label, _, has_rate, _ = OPTIMIZERS[self.optimizer]
        return label + (", one rate" if self.one_rate else ", tuned" if has_rate else "")


METHODS = {
    "matrix": Method("matrix"),
    "block": Method("block"),
    "nadamw": Method("nadamw"),
    "muon": Method("muon"),
    "soap": Method("soap"),
    "nadamw_fixed": Method("nadamw", one_rate=True),
    "muon_fixed": Method("muon", one_rate=True),
    "prodigy": Method("prodigy"),
    "schedule_free_kron": Method("schedule_free_kron"),
    "matrix_budget": Method("matrix_budget"),
}
# Those beside NAdamW in the main tables. The one that knows its budget has a table of its own.
COMPARED = [name for name in METHODS if name not in ("nadamw", "matrix_budget")]


def rate_at(notch: int) -> float:
    """The half-decade grid."""
    return 10 ** (notch / 2)


def saved_runs(folder: Path, optimizer: str) -> Results:
    return Results(folder / f"{optimizer}.json")


def forget_runs(folder: Path, optimizer: str, workloads: Container[str]) -> None:
    """Of every rate and seed, so that no mean mixes old runs with new."""
    saved_runs(folder, optimizer).forget(lambda key: key.split()[0] in workloads)


def run_key(workload: str, notch: int | None, seed: int) -> str:
    rate = "" if notch is None else f" rate {rate_at(notch):.1e}"
    return f"{workload}{rate} seed {seed}"


def as_array(curves: list[Curve]) -> np.ndarray:
    return np.array([[math.inf if x is None else x for x in curve] for curve in curves])


def _around(rate: float) -> range:
    centre = round(2 * math.log10(rate))
    return range(centre - 1, centre + 2)


def tune(run: Callable[[int, int], Curve], first_rate: float, seeds: int) -> int:
    """The notch with the lowest loss at the best checkpoint, given `run(notch, seed)`.

    One seed screens the rates. The best and its better neighbour get every seed, and the lower
    mean wins, so that a lucky first seed does not.
    """

    def loss(notch: int, seeds: int = 1) -> float:
        return as_array([run(notch, seed) for seed in range(seeds)]).min(axis=1).mean()

    leader = best_notch(loss, _around(first_rate))
    rival = min(leader - 1, leader + 1, key=loss)
    while loss(rival, seeds) < loss(leader, seeds):
        leader, rival = rival, 2 * rival - leader
        if loss(rival) >= loss(leader):
            break
    return leader


def one_rate(runs: Runs, optimizer: str) -> int:
    """The notch with the lowest geometric mean over the development workloads, on one seed."""

    def loss(notch: int) -> float:
        curves = [runs(optimizer, x, notch, 0) for x in DEVELOPMENT if DEVELOPMENT[x].in_means]
        return statistics.geometric_mean(as_array([curve]).min() for curve in curves)

    return best_notch(loss, _around(1e-2))


def choose(runs: Runs, method: str, workload: str, seeds: int) -> tuple[int | None, np.ndarray]:
    """The method's notch on a workload, if it has a rate, and its losses by seed and checkpoint."""
    optimizer, has_one_rate = METHODS[method]
    run = functools.partial(runs, optimizer, workload)
    notch = None
    if has_one_rate:
        notch = one_rate(runs, optimizer)
    elif OPTIMIZERS[optimizer].has_rate:
        notch = tune(run, WORKLOADS[workload].first_rate, seeds)
    return notch, as_array([run(notch, seed) for seed in range(seeds)])
