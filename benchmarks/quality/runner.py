"""Makes the runs that are not saved yet."""

import functools
from pathlib import Path

import jax

from benchmarks.optimizers import OPTIMIZERS
from benchmarks.quality import sweep
from benchmarks.quality.data import Sources
from benchmarks.quality.task import Task, Trainer
from benchmarks.quality.workloads import WORKLOADS
from benchmarks.results import rounded


def training_runs(folder: Path, sources: Sources) -> sweep.Runs:
    """Reads data and compiles only for a run that is missing."""

    @functools.lru_cache(maxsize=1)
    def task(workload: str) -> Task:
        jax.clear_caches()  # Hundreds of compiled programs exhaust the memory for code.
        return WORKLOADS[workload].task(sources)

    @functools.lru_cache(maxsize=1)
    def trainer(optimizer: str, workload: str) -> Trainer:
        return Trainer(task(workload), *OPTIMIZERS[optimizer].code)

    def run(optimizer: str, workload: str, notch: int | None, seed: int) -> sweep.Curve:
        def train() -> sweep.Curve:
            rate = 0.0 if notch is None else sweep.rate_at(notch)
            return [rounded(x) for x in trainer(optimizer, workload)(rate, seed)]

        saved = sweep.saved_runs(folder, optimizer)
        return saved.get(sweep.run_key(workload, notch, seed), train)

    return run
