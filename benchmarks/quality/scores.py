"""Turns saved runs into the figures that the report shows."""

import math
import statistics
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.quality import sweep
from benchmarks.quality.workloads import FULL_BATCH, GROUPS
from benchmarks.results import Results

BASELINE = "nadamw"


class Score(NamedTuple):
    """A method on a workload, at its best rate if it has one."""

    curves: np.ndarray  # [seeds, checkpoints]; inf where the loss was not finite
    rate: str | None
    rates_tried: int
    observed: list[dict[str, float]]

    @property
    def loss(self) -> float:
        return float(self.curves[:, -1].mean())

    @property
    def diverged(self) -> int:
        """Runs that met a loss that is not finite, or ended above their first checkpoint."""
        rose = self.curves[:, -1] > self.curves[:, 0]
        return int(np.sum(rose | np.isinf(self.curves).any(axis=1)))

    def share_to_reach(self, target: float) -> float | None:
        """The share of the run after which the mean curve first is as low as `target`."""
        (reached,) = np.nonzero(self.curves.mean(axis=0) <= target)
        return (reached[0] + 1) / self.curves.shape[1] if len(reached) else None


class Scores:
    """The finished results in a folder."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def get(self, workload: str, method: str) -> Score | None:
        entries = Results(sweep.path(self.folder, workload, method)).entries
        if "result" not in entries:
            return None
        rate = entries["result"]["rate"]
        runs = (entries[sweep.run_key(rate, seed)] for seed in sweep.SEEDS)
        return Score(
            curves=np.array([[math.inf if x is None else x for x in run] for run in runs]),
            rate=rate,
            rates_tried=max(len({key.split()[1] for key in entries if key.startswith("rate")}), 1),
            observed=[value for key, value in entries.items() if key.startswith("observed")],
        )

    def ratio(self, workload: str, method: str, peer: str = BASELINE) -> float | None:
        own, other = self.get(workload, method), self.get(workload, peer)
        return own.loss / other.loss if own and other else None

    def ratios(self, workloads: Iterable[str], method: str, peer: str = BASELINE) -> list[float]:
        """Every workload's ratio, or nothing: a summary of some would pass for one of all."""
        found = [self.ratio(workload, method, peer) for workload in workloads]
        return [] if None in found else [ratio for ratio in found if ratio is not None]

    def share_to_baseline(self, workload: str, method: str) -> float | None:
        own, baseline = self.get(workload, method), self.get(workload, BASELINE)
        return own.share_to_reach(baseline.loss) if own and baseline else None

    def times(self) -> Results:
        """For each workload, the seconds that one run of each method takes."""
        return Results(self.folder / "seconds.json")


def names(group: str, *, full_batch: bool = True) -> list[str]:
    found = (workload.__name__ for workload in GROUPS[group])
    return [name for name in found if full_batch or name not in FULL_BATCH]


def geometric_mean(values: list[float]) -> float | None:
    return statistics.geometric_mean(values) if values else None
