"""The results as Markdown tables."""

import functools
import math
import statistics
from collections.abc import Iterable

from benchmarks import results
from benchmarks.optimizers import OPTIMIZERS
from benchmarks.paper import claims
from benchmarks.paper.experiments import Entry, TimedCurve
from benchmarks.paper.runs import Curve, Point

table = functools.partial(results.table, padding="")

_MILESTONES = (5, 10, 22, 50, 100, 350)
_CLOCK_LEVELS = (3e-2, 1e-2, 3e-3)
_ABSENT = "–"


def contest(entries: dict[str, Entry]) -> str:
    """Errors are those of the last epoch that every method reached."""
    curves = [entry.curve for entry in entries.values()]
    epochs, shared = _milestones(curves), min(curve[-1].epoch for curve in curves)
    rows = [
        [OPTIMIZERS[name].label, _knobs(run.knobs), *_nlls(x, epochs), *_errors(_at(x, shared))]
        for name, (run, x) in entries.items()
    ]
    errors = [f"Validation error, {shared}", f"Test error, {shared}"]
    return table(["Optimizer", "Tuned to", *_nll_titles(epochs), *errors], rows)


def clock(curves: dict[str, TimedCurve]) -> str:
    """Times are ratios to the first curve's."""
    peer = next(iter(curves.values()))

    def ratio(timed: TimedCurve, level: float) -> str:
        ours, theirs = (epochs_to(t.curve, level) * t.epoch_seconds for t in (timed, peer))
        return f"{ours / theirs:.2f}×" if math.isfinite(ours + theirs) else _ABSENT

    rows = [
        [
            name,
            f"{timed.epoch_seconds:.1f} s ({timed.epoch_seconds / peer.epoch_seconds:.2f}×)",
            *(ratio(timed, level) for level in _CLOCK_LEVELS),
        ]
        for name, timed in curves.items()
    ]
    return table(["Run", "An epoch", *(f"Time to NLL {x:g}" for x in _CLOCK_LEVELS)], rows)


def epochs_to(curve: Curve, nll: float) -> float:
    """When the curve first falls to `nll`, with log NLL taken as linear between its points."""
    for before, after in zip([None, *curve], curve, strict=False):
        if after.train_nll <= nll:
            if before is None or after.train_nll == 0 or math.isinf(before.train_nll):
                return after.epoch
            share = math.log(before.train_nll / nll) / math.log(before.train_nll / after.train_nll)
            return before.epoch + share * (after.epoch - before.epoch)
    return math.inf


def seeds(title: str, points: dict[str, list[Point]]) -> str:
    rows = [
        [
            name,
            _spread([point.train_nll for point in group]),
            _percent(statistics.fmean(point.valid_error for point in group)),
        ]
        for name, group in points.items()
    ]
    return table([title, "Training NLL (range of seeds)", "Validation error"], rows)


def columns(titles: Iterable[str], points: dict[str, list[Point]]) -> str:
    """Training NLL, with a column for each point."""
    rows = [[name, *(_number(p.train_nll) for p in group)] for name, group in points.items()]
    return table(["Training NLL", *titles], rows)


def spreads(title: str, values: dict[str, list[float]]) -> str:
    rows = [[name, _spread(group)] for name, group in values.items()]
    return table(["Settings", f"{title} (range of seeds)"], rows)


def steadiness(curves: dict[str, list[Curve]]) -> str:
    return spreads("Jitter", {name: list(map(claims.jitter, cs)) for name, cs in curves.items()})


def _milestones(curves: Iterable[Curve]) -> list[int]:
    lasts = {curve[-1].epoch for curve in curves}
    return sorted(lasts | {epoch for epoch in _MILESTONES if epoch < max(lasts)})


def _at(curve: Curve, epoch: int) -> Point | None:
    return next((point for point in curve if point.epoch == epoch), None)


def _nll_titles(epochs: list[int]) -> list[str]:
    return [f"NLL, epoch {epochs[0]}", *map(str, epochs[1:])]


def _nlls(curve: Curve, epochs: list[int]) -> list[str]:
    points = (_at(curve, epoch) for epoch in epochs)
    return [_number(point.train_nll) if point else _ABSENT for point in points]


def _errors(point: Point | None) -> list[str]:
    return [_percent(point.valid_error), _percent(point.test_error)] if point else [_ABSENT] * 2


def _knobs(knobs: dict[str, float]) -> str:
    return ", ".join(f"{k} {value:g}" for k, value in knobs.items() if k != "steps") or _ABSENT


def _spread(values: list[float]) -> str:
    if math.inf in values:
        return f"{values.count(math.inf)} of {len(values)} diverged"
    return f"{_number(statistics.fmean(values))} ({_number(min(values))}–{_number(max(values))})"


def _number(value: float) -> str:
    if math.isinf(value):
        return "diverged"
    return f"{value:#.3g}" if value >= 0.01 else f"{value:.1e}".replace("e-0", "e-")


def _percent(share: float) -> str:
    return f"{share:.2%}"
