"""Benchmarks the annealing tuner: `python -m scripts.benchmark_tuning --help`."""

from pathlib import Path
from typing import Literal

import tyro

from benchmarks.tuning import report, runner


def main(
    wisconsin_file: Path | None = None,
    experiments: tuple[Literal["wisconsin", "comparison", "centre"], ...] = (
        "wisconsin",
        "comparison",
        "centre",
    ),
    results: Path = runner.RESULTS,
) -> None:
    """Makes the runs that are not saved yet, then prints the tables.

    Args:
        wisconsin_file: UCI's breast-cancer-wisconsin.data. Without it, only saved runs are shown.
        experiments: Which experiments to run and show.
        results: Where runs are saved; name an empty folder to measure afresh.
    """
    for name in experiments:
        if wisconsin_file is not None:
            runner.run_experiment(name, wisconsin_file, results)
        tables = report.tables(name, results) or ["No saved runs; pass --wisconsin-file."]
        print(f"## {name}", *tables, sep="\n\n", end="\n\n")


if __name__ == "__main__":
    tyro.cli(main)
