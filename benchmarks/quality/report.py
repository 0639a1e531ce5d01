"""The quality benchmark's tables."""

import functools
import itertools
import math
import statistics
from collections.abc import Callable
from pathlib import Path

from benchmarks import results
from benchmarks.quality import gpt2
from benchmarks.quality.scores import BASELINE, Scores
from benchmarks.quality.sweep import COMPARED, METHODS, saved_runs
from benchmarks.quality.workloads import GROUPS, WORKLOADS
from benchmarks.results import fixed

table = functools.partial(results.table, padding="")


def _rate(rate: float | None) -> str:
    return f"{rate:.0e}".replace("e-0", "e-").replace("e+0", "e")


def summary(scores: Scores, group: str) -> str:
    def figure(
        method: str,
        reduce: Callable[[list[float]], float] = statistics.geometric_mean,
        field: str = "best",
        peer: str = BASELINE,
    ) -> str | None:
        values = [getattr(x, field) for x in scores.across(group, method, peer)]
        return fixed(reduce(values), 3) if values else None

    def row(method: str) -> list[str | None]:
        steps = [x.steps for x in scores.across(group, method)]
        median = statistics.median(steps) if steps else None
        label, score = METHODS[method].label, scores.get(next(iter(GROUPS[group])), method)
        return [
            f"{label} ({_rate(score.rate)})" if score and METHODS[method].one_rate else label,
            figure(method),
            figure(method, statistics.median),
            figure(method, max),
            figure(method, field="last"),
            figure(method, peer="muon"),
            figure(method, peer="soap"),
            "miss" if median == math.inf else fixed(median),
            f"{steps.count(math.inf)}/{len(steps)}" if steps else None,
        ]

    header = ["Method", "Mean", "Median", "Worst", "Last", "/Muon", "/SOAP", "Steps", "Misses"]
    return table(header, map(row, COMPARED))


def by_workload(scores: Scores, group: str) -> str:
    def cell(name: str, method: str) -> str | None:
        found = scores.compare(name, method)
        spread = "" if not found or found.spread is None else f"±{found.spread:.2f}"
        return found and f"{found.best:,.2f}{spread}"

    def row(name: str) -> list[str | None]:
        baseline = scores.get(name, BASELINE)
        return [
            f"`{name}`" + ("" if WORKLOADS[name].in_means else "†"),
            baseline and f"{baseline.curves.min(axis=1).mean():.3g}",
            baseline and _rate(baseline.rate),
            *(cell(name, method) for method in COMPARED),
        ]

    header = ["Workload", "NAdamW's loss", "Its rate", *(METHODS[x].label for x in COMPARED)]
    return table(header, map(row, GROUPS[group]))


def budget(scores: Scores) -> str:
    """The last checkpoint with `total_steps`, on the workloads where that has been run."""
    peers = "matrix", BASELINE, "muon", "soap"

    def cell(name: str, peer: str) -> str | None:
        found = scores.compare(name, "matrix_budget", peer)
        return found and fixed(found.last, 3)

    names = (name for name in WORKLOADS if scores.get(name, "matrix_budget"))
    rows = ([f"`{name}`", *(cell(name, peer) for peer in peers)] for name in names)
    return table(["Workload", *(f"Over {METHODS[x].label}" for x in peers)], rows)


def workloads() -> str:
    rows = ([f"`{name}`", workload.task.__doc__] for name, workload in WORKLOADS.items())
    return table(["Workload", "What it is"], rows)


def distilgpt2(folder: Path) -> str:
    saved = gpt2.saved_runs(folder).entries
    names = {x: [gpt2.run_name(x, rate) for rate in rates] for x, rates in gpt2.RATES.items()}
    losses = {name: saved.get(name) for name in itertools.chain([gpt2.UNTRAINED], *names.values())}
    best = min(filter(None, map(saved.get, names["adamw"])), default=None)
    rows = ([name, fixed(x, 4), fixed(x and best and x / best, 3)] for name, x in losses.items())
    return table(["Optimizer", "Held-out loss", "Over the best AdamW's"], rows)


def origins(folder: Path) -> str:
    names = {method.optimizer for method in METHODS.values()}
    stores = {x: saved_runs(folder, x) for x in names} | {"distilgpt2": gpt2.saved_runs(folder)}
    return results.origins_table(
        (name, origin) for name, store in stores.items() for origin in store.origins.values()
    )


def tables(scores: Scores) -> dict[str, str]:
    """By the names that mark their places on the page."""
    return {
        **{f"{group}_summary": summary(scores, group) for group in GROUPS},
        **{group: by_workload(scores, group) for group in GROUPS},
        "budget": budget(scores),
        "workloads": workloads(),
        "distilgpt2": distilgpt2(scores.folder),
        "origins": origins(scores.folder),
    }
