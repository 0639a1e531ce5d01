"""Markdown tables of the saved runs."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from scipy.stats import wilcoxon

from benchmarks.results import table as markdown_table

from .experiments import GRID, Record
from .runner import load


def distances(params: Sequence[dict[str, float]]) -> np.ndarray:
    """How far each point is from the mean point, in log units."""
    points = np.log([[each[name] for name in sorted(each)] for each in params])
    return np.linalg.norm(points - points.mean(axis=0), axis=1)


def spread(params: Sequence[dict[str, float]]) -> float:
    """The root mean square of the `distances`."""
    return float(np.sqrt(np.mean(distances(params) ** 2)))


def wisconsin_table(records: list[Record]) -> str:
    rows = [
        [
            r["class_weight"] or "none",
            r["seed"],
            f"{r['accuracy']:.2%}",
            r["n_support"],
            f"{r['cost']:.3f}",
            f"{np.log(r['params']['C']):.1f}, {np.log(r['params']['gamma']):.1f}",
            f"{r['seconds']:.1f}",
            f"{r['seconds'] / r['grid_seconds']:.2f}" if "grid_seconds" in r else "",
        ]
        for runs in _by(records, "class_weight").values()
        for r in runs
    ]
    header = "Class weights|Seed|Accuracy|Support vectors|Cost|ln C, ln γ|CPU s|Time / GridSearchCV"
    return _table(header, rows)


def comparison_table(records: list[Record]) -> str:
    rows = []
    for dataset, runs in _by(records, "dataset").items():
        grid_seconds = {r["seed"]: r["seconds"] for r in runs if r["method"] == GRID}
        for method, own in _by(runs, "method").items():
            scores = [r["score"] for r in own]
            ratios = [r["seconds"] / grid_seconds.get(r["seed"], np.nan) for r in own]
            penalized = method != GRID and "λ = 0" not in method
            rows.append(
                [
                    dataset,
                    method,
                    f"{np.mean(scores):.3f} ± {np.std(scores, ddof=1):.3f}",
                    f"{np.mean([r['n_support'] for r in own]):.0f}",
                    f"{np.mean([r['cost'] for r in own]):.3f}" if penalized else "",
                    f"{np.mean(ratios):.2f}",
                    f"{spread([r['params'] for r in own]):.1f}",
                ]
            )
    return _table(
        "Data|Method|Held-out score|Support vectors|Cost|Time / GridSearchCV|Spread", rows
    )


def stability_table(records: list[Record]) -> str:
    """Does the centre vary less between runs than the best point?"""
    rows, gains = [], []
    for dataset, runs in _by([r for r in records if not r["subset"]], "dataset").items():
        best, centre = ([r[point]["params"] for r in runs] for point in ("best", "centre"))
        gains.extend(distances(best) - distances(centre))
        group_size = np.median([r["group_size"] for r in runs])
        rows.append([dataset, f"{spread(best):.2f}", f"{spread(centre):.2f}", f"{group_size:g}"])
    table = _table("Data|Spread of best point|Spread of centre|Median group size", rows)
    return f"{table}\n\nThe centre is nearer its mean than the best point {_verdict(gains)}."


def subset_table(records: list[Record]) -> str:
    """Does the centre hold up better than the best point when tuned on a subset?"""
    rows = []
    for dataset, runs in _by(records, "dataset").items():
        scores = [
            np.mean([r[point]["score"] for r in runs if r["subset"] == subset])
            for subset in (False, True)
            for point in ("best", "centre")
        ]
        rows.append([dataset, *(f"{score:.4f}" for score in scores)])
    gains = [r["centre"]["score"] - r["best"]["score"] for r in records if r["subset"]]
    table = _table("Data|All rows: best|All rows: centre|Subset: best|Subset: centre", rows)
    return (
        f"{table}\n\nTuned on a subset, the centre scores above the best point {_verdict(gains)}."
    )


TABLES = {
    "wisconsin": [wisconsin_table],
    "comparison": [comparison_table],
    "centre": [stability_table, subset_table],
}


def tables(name: str, results: Path) -> list[str]:
    """An experiment's tables; none if it has not been run."""
    records = load(results / f"{name}.json")
    return [table(records) for table in TABLES[name] if records]


def _verdict(gains: Sequence[float]) -> str:
    wins, ties = np.sum(np.greater(gains, 0)), np.sum(np.equal(gains, 0))
    test: Any = wilcoxon(gains, alternative="greater")
    return f"in {wins} of {len(gains)} runs, with {ties} ties (p = {test.pvalue:.2g})"


def _by(records: Iterable[Record], key: str) -> dict[Any, list[Record]]:
    groups: dict[Any, list[Record]] = {}
    for record in records:
        groups.setdefault(record[key], []).append(record)
    return groups


def _table(header: str, rows: Iterable[Sequence[Any]]) -> str:
    return markdown_table(header.split("|"), rows)
