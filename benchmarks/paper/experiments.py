"""The runs behind the paper's figures, and behind the gap between its curve and ours."""

import dataclasses
import statistics
import time
from typing import NamedTuple

from benchmarks.paper.lab import Lab
from benchmarks.paper.methods import GRIDS
from benchmarks.paper.presets import Contest, Preset
from benchmarks.paper.runs import Curve, Run
from benchmarks.paper.search import tune
from benchmarks.paper.trainer import Trainer
from benchmarks.results import rounded

CONTENDERS = ("adasecant", "momentum", "rmsprop", "adagrad", "adadelta", "adam", "block_adasecant")
AUTHORS_KNOBS = {"eps": 1e-7, "variance_reduction_start": 2000}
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
    return {method: enter(lab, contest, method) for method in CONTENDERS}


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
    seconds = lab.saved(contest.net, "seconds per epoch", lambda: _time_epochs(lab, contenders))
    return {name: TimedCurve(curves[name], statistics.median(seconds[name])) for name in runs}


def _time_epochs(lab: Lab, runs: dict[str, Run]) -> dict[str, list[float | None]]:
    """The runs take turns, so that a busy spell falls on all of them."""
    trainer = Trainer(lab.trainer.data)  # With dense products, as the library trains.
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


def gap_runs(preset: Preset) -> dict[str, tuple[Run, int]]:
    """Our defaults, the authors' settings one at a time and together, and less noise."""
    default = Run(preset.shallow.net, "adasecant")
    rescaled = dataclasses.replace(default.net, rescale_inputs=True)
    short, long = preset.single_change_epochs, preset.target_epoch

    def one_knob(name: str) -> Run:
        neutral = {"eps": 1e-6, "variance_reduction_start": 0}
        return default.but(knobs=neutral | {name: AUTHORS_KNOBS[name]})

    return {
        "Defaults": (default, long),
        "Kept inputs rescaled": (default.but(net=rescaled), short),
        "ε = 1e-7": (one_knob("eps"), short),
        "Mixing from step 2,000": (one_knob("variance_reduction_start"), short),
        "Large first step": (default.but(method="large_first_step"), short),
        "The authors' three": (default.but(method="large_first_step", knobs=AUTHORS_KNOBS), long),
        "Batch 500": (default.but(batch=500), long),
    }


def gap(lab: Lab, preset: Preset) -> dict[str, Curve]:
    runs = gap_runs(preset)
    return {name: lab.curve(run, scored_epochs(last)) for name, (run, last) in runs.items()}
