"""Trains `matrix_adasecant` with one mechanism off at a time, and tabulates the cost."""

import functools
import statistics
from pathlib import Path

import jax
import numpy as np

from benchmarks.ablation.switches import SWITCHES, without
from benchmarks.optimizers import matrix
from benchmarks.quality.cli import DOCS
from benchmarks.quality.data import Sources
from benchmarks.quality.task import Trainer
from benchmarks.quality.workloads import WORKLOADS
from benchmarks.results import Results, fixed, origins_table, rounded, table, with_tables

RESULTS = Path(__file__).parent / "results.json"
PAGE = DOCS / "results" / "ablation.md"
WHOLE, SEEDS = "Nothing", 3
IN_MEANS = (
    "transformer",
    "maxout_short",
    "maxout_deep",
    "autoencoder",
    "adapter",
    "small_set",
    "unscaled_inputs",
)
SHOWN = (*IN_MEANS, "curve_fit")


def measure(results: Path, sources: Sources) -> None:
    """Saves each seed's best held-out loss."""

    @functools.lru_cache(maxsize=1)
    def trainer(workload: str) -> Trainer:
        jax.clear_caches()
        # A trainer traces its rate, which ours ignore, so that carries the choice.
        task = WORKLOADS[workload].task(sources)
        return Trainer(task, lambda plan: without(matrix(plan), plan.rate))

    def best_losses(workload: str, choice: int) -> list[float | None]:
        return [rounded(np.nanmin(trainer(workload)(choice, seed))) for seed in range(SEEDS)]

    for workload in SHOWN:
        for choice, name in enumerate([*SWITCHES, WHOLE]):
            run = functools.partial(best_losses, workload, choice)
            print(workload, name, Results(results).get(f"{workload}, {name}", run), flush=True)


def tables(results: Path) -> dict[str, str]:
    saved = Results(results)
    entries = saved.entries

    def row(name: str) -> list[str | None]:
        off, whole = (
            np.array([entries[f"{workload}, {x}"] for workload in SHOWN], float)
            for x in (name, WHOLE)
        )
        ratios, counted = off.mean(1) / whole.mean(1), slice(len(IN_MEANS))
        by_seed = np.exp(np.log(off / whole)[counted].mean(0))
        mean = f"{statistics.geometric_mean(ratios[counted]):.3f}±{np.ptp(by_seed) / 2:.3f}"
        return [name, mean, *map(fixed, ratios)]

    header = ["Without", "Mean", *(f"`{workload}`" for workload in SHOWN)]
    return {
        "ablation": table(header, map(row, SWITCHES), padding=""),
        "origins": origins_table(("matrix", x) for x in saved.origins.values()),
    }


def main(mnist: Path = Sources.mnist, results: Path = RESULTS, page: Path | None = None) -> None:
    """Runs what the results lack, and prints the table.

    Args:
        mnist: A folder with MNIST's four IDX files.
        results: The JSON file to keep the figures in. Delete it to measure everything again.
        page: A page of the manual to write the table into.
    """
    measure(results, Sources(mnist))
    print(tables(results)["ablation"])
    if page is not None:
        page.write_text(with_tables(page.read_text("utf-8"), tables(results)), "utf-8")
