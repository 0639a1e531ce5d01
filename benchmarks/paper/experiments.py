"""The runs behind the paper's figures."""

import contextlib
import statistics
import time
from collections.abc import Callable, Iterable
from typing import NamedTuple, TypeVar

from benchmarks.paper.baselines import GRIDS, tune
from benchmarks.paper.lab import Lab, NotRunError
from benchmarks.paper.presets import Contest, Preset
from benchmarks.paper.runs import Curve, Run
from benchmarks.results import rounded

T = TypeVar("T")

CONTENDERS = ("adasecant", "momentum", "rmsprop", "adagrad", "adadelta", "adam", "block")
TIMING_ROUNDS = 3
TIMING_ROWS = 10_000

# Scoring costs up to half as much as an epoch. The paper's plot is read at 10, 22, 50 and 100.
_SCORED_EPOCHS = (1, 3, 5, 10, 15, 22, 35, 50, 75, *range(100, 1000, 50))


class Entry(NamedTuple):
    run: Run
    curve: Curve


class TimedCurve(NamedTuple):
    curve: Curve
    epoch_seconds: float


def available(names: Iterable[str], measure: Callable[[str], T]) -> dict[str, T]:
    """Leaves out what is not saved and cannot be run."""
    found = {}
    for name in names:
        with contextlib.suppress(NotRunError):
            found[name] = measure(name)
    return found


def scored_epochs(last: int) -> list[int]:
    return [*(epoch for epoch in _SCORED_EPOCHS if epoch < last), last]


def enter(lab: Lab, contest: Contest, method: str) -> Entry:
    """Tunes a method, if it has a grid, and trains it."""
    epochs = contest.epochs_of(method)
    run = Run(contest.net, method)
    if method in GRIDS:
        run = tune(lab, contest.net, method, contest.screening, epochs)
    return Entry(run, lab.curve(run, scored_epochs(epochs)))


def compare(lab: Lab, contest: Contest) -> dict[str, Entry]:
    """Figures 1a and 1b."""
    return available(CONTENDERS, lambda method: enter(lab, contest, method))


def against_the_clock(lab: Lab, preset: Preset) -> dict[str, TimedCurve]:
    """Figure 2. The curves come from long runs, and the cost of an epoch from short ones."""
    contest = preset.shallow
    runs = {
        "Adadelta, batch 100": (Run(contest.net, "adadelta"), contest.epochs_of("adadelta")),
        "Adasecant, batch 100": (Run(contest.net, "adasecant"), contest.epochs_of("adasecant")),
        "Adasecant, batch 500": (
            Run(contest.net, "adasecant", batch=500),
            preset.large_batch_epochs,
        ),
    }
    curves = {name: lab.curve(run, scored_epochs(last)) for name, (run, last) in runs.items()}
    contenders = {name: run for name, (run, _) in runs.items()}
    saved = lab.results(contest.net)
    seconds = saved.get("seconds per epoch", lambda: _time_epochs(lab, contenders))
    return {name: TimedCurve(curves[name], statistics.median(seconds[name])) for name in runs}


def _time_epochs(lab: Lab, runs: dict[str, Run]) -> dict[str, list[float | None]]:
    """The runs take turns, so that a busy spell falls on all of them."""
    trainer = lab.trainer
    states = {name: trainer.start(run) for name, run in runs.items()}
    rows = min(TIMING_ROWS, lab.training_rows())
    seconds: dict[str, list[float | None]] = {name: [] for name in runs}
    for epoch in range(1 + TIMING_ROUNDS):
        for name, run in runs.items():
            began = time.perf_counter()
            states[name], _ = trainer.train_epoch(run, states[name], epoch, rows)
            if epoch > 0:  # The first compiles.
                seconds[name].append(
                    rounded((time.perf_counter() - began) * lab.training_rows() / rows)
                )
    return seconds
