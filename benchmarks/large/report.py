"""The race's table, with a row for each run."""

import math
from typing import Any

import numpy as np

from benchmarks.optimizers import OPTIMIZERS
from benchmarks.quality.scores import BASELINE
from benchmarks.results import fixed, table
from benchmarks.speed.race import Curve, time_to_baseline


def run_key(size: str, optimizer: str, rate: float) -> str:
    return f"{size} {optimizer} {rate:.2g}"


def _runs(entries: dict[str, Any], size: str) -> dict[tuple[str, ...], Any]:
    return {tuple(key.split()[1:]): x for key, x in entries.items() if key.split()[0] == size}


def longest_seconds(entries: dict[str, Any], size: str) -> float:
    """What the next run may take."""
    runs = _runs(entries, size).values()
    return max((sum(x["seconds"]) + x["compile_seconds"] for x in runs), default=0)


def runs_table(entries: dict[str, Any], size: str) -> str:
    runs = _runs(entries, size)
    curves = {
        key: Curve(np.cumsum(x["seconds"]), [loss or math.inf for loss in x["losses"]])
        for key, x in runs.items()
    }
    tried = (curve for (name, _), curve in curves.items() if name == BASELINE)
    best = min(tried, key=lambda curve: curve.losses[-1], default=None)

    def row(key: tuple[str, ...]) -> list[str | None]:
        run, curve = runs[key], curves[key]
        return [
            f"{OPTIMIZERS[key[0]].label} at {key[1]}",
            fixed(curve.losses[-1], 4),
            best and (fixed(time_to_baseline({"": curve, BASELINE: best}, "")) or "never"),
            best and fixed(curve.seconds[-1] / best.seconds[-1]),
            fixed(1e3 * curve.seconds[-1] / run["steps"], 1),
            fixed(run["compile_seconds"], 1),
            fixed(run["peak_bytes"] / 2**30),
            fixed(run["epochs"]),
        ]

    ratios = "Time to the best NAdamW's loss, ratio", "A step, ratio"
    header = size, "Final loss", *ratios, "A step, ms", "Compiling, s", "Peak, GiB", "Epochs"
    return table(header, map(row, runs), padding="")
