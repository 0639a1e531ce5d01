"""Turns saved runs into the figures that the report shows."""

import contextlib
import functools
import math
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.quality import sweep
from benchmarks.quality.workloads import GROUPS, WORKLOADS

BASELINE = "nadamw"


class Score(NamedTuple):
    """A method on a workload, at its chosen rate if it has one."""

    curves: np.ndarray  # [seeds, checkpoints]; inf where the loss was not finite
    rate: float | None


class Comparison(NamedTuple):
    """A method over a peer, on the seeds that both ran. A seed fixes the start and the batches."""

    best: float  # the loss at each run's best checkpoint
    last: float
    spread: float | None  # half the range of the seeds' own ratios at the best checkpoint
    steps: float  # to the lowest loss of the peer's mean curve; inf for a miss

    @classmethod
    def of(cls, own: np.ndarray, peer: np.ndarray) -> "Comparison":
        seeds = min(len(own), len(peer))
        own, peer = own[:seeds], peer[:seeds]
        by_seed = own.min(axis=1) / peer.min(axis=1)
        (reached,) = np.nonzero(own.mean(axis=0) <= peer.mean(axis=0).min())
        return cls(
            best=own.min(axis=1).mean() / peer.min(axis=1).mean(),
            last=own[:, -1].mean() / peer[:, -1].mean(),
            spread=np.ptp(by_seed) / 2 if seeds > 1 and np.isfinite(by_seed).all() else None,
            steps=(reached[0] + 1) / (peer.mean(axis=0).argmin() + 1) if len(reached) else math.inf,
        )


class _NotRunError(Exception):
    pass


class Scores:
    """The results in a folder."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._saved = functools.cache(lambda name: sweep.saved_runs(folder, name).entries)
        self.get = functools.cache(self._score)

    def compare(self, workload: str, method: str, peer: str = BASELINE) -> Comparison | None:
        own, other = self.get(workload, method), self.get(workload, peer)
        return Comparison.of(own.curves, other.curves) if own and other else None

    def across(self, group: str, method: str, peer: str = BASELINE) -> list[Comparison]:
        """Every workload that counts, or none: a summary of some would pass for one of all."""
        names = (name for name, workload in GROUPS[group].items() if workload.in_means)
        found = [self.compare(name, method, peer) for name in names]
        return [] if None in found else [x for x in found if x]

    def _score(self, workload: str, method: str) -> Score | None:
        """With as many seeds as the saved runs allow."""
        for seeds in range(WORKLOADS[workload].seeds, 0, -1):
            with contextlib.suppress(_NotRunError):
                notch, curves = sweep.choose(self._look_up, method, workload, seeds)
                return Score(curves, None if notch is None else sweep.rate_at(notch))
        return None

    def _look_up(self, optimizer: str, workload: str, notch: int | None, seed: int) -> sweep.Curve:
        if curve := self._saved(optimizer).get(sweep.run_key(workload, notch, seed)):
            return curve
        raise _NotRunError
