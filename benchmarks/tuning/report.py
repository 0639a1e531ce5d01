"""Markdown tables of the saved runs."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from benchmarks.results import fixed, origins_table, table

from .datasets import DATASETS, SET_ASIDE
from .experiments import METHODS, SEARCHES, Key, Record, saved, store

Runs = dict[Key, Record]

PUBLISHED = {"none": ("96.5%", 52), "balanced": ("97.2%", 48)}


def spread(points: Sequence[Sequence[float]]) -> float | None:
    """The root-mean-square distance of some points from their mean."""
    return float(np.sqrt(np.var(points, axis=0).sum())) if points else None


def comparison_table(runs: Runs) -> str:
    rows = []
    for name, dataset in DATASETS.items():
        scores, vectors, seconds = (
            {method: _mean(runs, (name, method), field) for method in METHODS}
            for field in ("score", "n_support", "seconds")
        )
        grid = seconds.pop("Grid")
        rows.append(
            [
                f"{name}†" if name in SET_ASIDE else name,
                f"{dataset.rows:,}",
                *(fixed(score, 3) for score in scores.values()),
                *(fixed(vectors[method], 0) for method in ("Default", "Grid")),
                *(fixed(each and grid and each / grid) for each in seconds.values()),
                fixed(grid, 1),
            ]
        )
    times = [f"{method} time" for method in METHODS if method != "Grid"]
    header = ["Data", "Rows", *METHODS, "Default vectors", "Grid vectors", *times, "Grid seconds"]
    return table(header, rows, padding="")


def wisconsin_table(runs: Runs) -> str:
    rows = [
        [
            weights,
            *published,
            ", ".join(f"{each:.1%}" for each in _values(runs, (weights,), "accuracy")) or None,
            ", ".join(map(str, _values(runs, (weights,), "n_support"))) or None,
        ]
        for weights, published in PUBLISHED.items()
    ]
    header = ["Class weights", "Published accuracy", "Published vectors", "Accuracy", "Vectors"]
    return table(header, rows, padding="")


def searches_table(runs: Runs) -> str:
    rows = [
        [
            name,
            *(fixed(_mean(runs, (name, search), "cost"), 3) for search in SEARCHES),
            *(fixed(spread(_values(runs, (name, "Annealing"), at))) for at in ("best", "centre")),
        ]
        for name in dict.fromkeys(key[0] for key in runs)
    ]
    return table(["Data", *SEARCHES, "Best's spread", "Centre's spread"], rows, padding="")


TABLES = {"comparison": comparison_table, "wisconsin": wisconsin_table, "searches": searches_table}


def tables(folder: Path) -> dict[str, str]:
    found = {name: make(saved(name, folder)) for name, make in TABLES.items()}
    origins = ((name, x) for name in TABLES for x in store(name, folder).origins.values())
    return found | {"origins": origins_table(origins)}


def _values(runs: Runs, prefix: Key, field: str) -> list:
    """A field of the runs whose key is `prefix` and a seed."""
    return [record[field] for key, record in runs.items() if key[:-1] == prefix]


def _mean(runs: Runs, prefix: Key, field: str) -> float | None:
    values = _values(runs, prefix, field)
    return float(np.mean(values)) if values else None
