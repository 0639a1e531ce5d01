"""Runs the experiments, saving each run as it ends and skipping those already saved."""

import itertools
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

from tqdm import tqdm

from . import experiments
from .datasets import NAMES, read_wisconsin
from .experiments import Record

RESULTS = Path(__file__).parent / "results"

# Every combination of an experiment's settings is one run.
PLANS: dict[str, dict[str, Any]] = {
    "wisconsin": {"seed": range(3), "class_weight": [None, "balanced"], "budget": [440]},
    "comparison": {
        "seed": range(5),
        "dataset": NAMES,
        "method": [*experiments.TUNERS, experiments.GRID],
        "budget": [216],  # 18 × 12 and 6 × 6 × 6, so that the grids get exactly as many
    },
    "centre": {"seed": range(6), "dataset": NAMES, "subset": [False, True], "budget": [440]},
}


def load(path: Path) -> list[Record]:
    """The runs saved so far, each with its settings."""
    return json.loads(path.read_text(encoding="utf-8")) if path.exists() else []


def run_plan(run: Callable[..., Record], plan: dict[str, Any], path: Path) -> None:
    """Calls `run(**settings)` for each combination in `plan` that `path` does not hold yet."""
    records = load(path)
    planned = [dict(zip(plan, values, strict=True)) for values in itertools.product(*plan.values())]
    missing = [s for s in planned if not any(s.items() <= r.items() for r in records)]
    path.parent.mkdir(parents=True, exist_ok=True)
    for settings in tqdm(missing, desc=path.stem, disable=not missing):
        records.append(settings | run(**settings))
        lines = ",\n".join(json.dumps(record, ensure_ascii=False) for record in records)
        draft = path.with_suffix(".tmp")
        draft.write_text(f"[\n{lines}\n]\n", encoding="utf-8")
        draft.replace(path)


def run_experiment(name: str, wisconsin_file: Path, results: Path) -> None:
    read_wisconsin(wisconsin_file)  # a bad file should stop us now, not some runs later
    experiment = getattr(experiments, name)
    run_plan(lambda **s: experiment(wisconsin_file, **s), PLANS[name], results / f"{name}.json")
