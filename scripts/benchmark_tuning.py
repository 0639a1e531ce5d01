"""Benchmarks the self-tuning SVMs: `python -m scripts.benchmark_tuning --help`."""

from pathlib import Path
from typing import Literal, get_args

import tyro

from benchmarks.results import with_tables
from benchmarks.tuning import report
from benchmarks.tuning.experiments import RESULTS, run

Experiment = Literal["comparison", "rare", "wisconsin", "searches"]


def main(
    wisconsin_file: Path | None = None,
    experiments: tuple[Experiment, ...] = get_args(Experiment),
    results: Path = RESULTS,
    page: Path | None = None,
) -> None:
    """Makes the runs that are not saved yet, then prints the tables.

    Args:
        wisconsin_file: UCI's breast-cancer-wisconsin.data. Without it, only saved runs are shown.
        experiments: Which experiments to run.
        results: Where runs are saved; name an empty folder to measure afresh.
        page: A page whose tables to rewrite, such as docs/results/tuning.md.
    """
    if wisconsin_file is not None:
        for name in experiments:
            run(name, wisconsin_file, results)
    tables = report.tables(results)
    print(*tables.values(), sep="\n\n")
    if page is not None:
        page.write_text(with_tables(page.read_text("utf-8"), tables), "utf-8")


if __name__ == "__main__":
    tyro.cli(main)
