"""Loss against seconds: one untuned run beside the best run of each peer's search."""

import functools
from typing import Any, NamedTuple

import jax
import numpy as np
from matplotlib.figure import Figure

from benchmarks.optimizers import OPTIMIZERS
from benchmarks.quality import data, sweep
from benchmarks.quality.cli import RESULTS
from benchmarks.quality.data import Sources
from benchmarks.quality.scores import BASELINE, Scores
from benchmarks.quality.task import Rows, Task, Trainer
from benchmarks.quality.workloads import WORKLOADS
from benchmarks.results import fixed, rounded, table
from benchmarks.speed.timing import seconds
from optax_adasecant.maxout import MaxoutNetwork

TRANSFORMERS = ("transformer_96", "transformer_128", "transformer_256")
RACES = (*TRANSFORMERS, "paper_maxout")
RACERS = ("matrix", "soap", "muon", BASELINE)


class Curve(NamedTuple):
    seconds: Any
    losses: Any


def paper_maxout(sources: Sources) -> Task:
    """The paper's network at batch 100, for 1,000 steps."""
    train, (x, y) = (Rows(x.reshape(len(x), -1), y) for x, y in data.images(sources.mnist))
    return Task(
        lambda rngs: MaxoutNetwork(784, 10, rngs=rngs),
        train,
        Rows(x[:4000], y[:4000]),
        steps=1000,
        batch_size=100,
        forward=lambda model, inputs, key: model(inputs, key),
        constrain=MaxoutNetwork.cap_column_norms,
    )


def stretch_seconds(trainers: dict[str, Trainer], rates: dict[str, Any]) -> dict[str, list[float]]:
    """The time of each stretch between checkpoints, with the optimizers taking turns."""
    for name, train in trainers.items():
        jax.block_until_ready(next(train.checkpoints(rates[name], 0)))  # compiles
    runs = {name: train.checkpoints(rates[name], 0) for name, train in trainers.items()}
    times: dict[str, list[float]] = {name: [] for name in runs}
    for _ in range(trainers[BASELINE].task.checkpoints):
        for name, run in runs.items():
            times[name].append(seconds(run.__next__))
    return times


def _race(task: Task, curves: dict[str, Any], rates: dict[str, Any]) -> dict[str, Curve]:
    trainers = {name: Trainer(task, *OPTIMIZERS[name].code) for name in curves}
    times = stretch_seconds(trainers, rates)
    return {
        name: Curve([rounded(x) for x in np.cumsum(times[name])], [rounded(x) for x in losses])
        for name, losses in curves.items()
    }


def transformer_race(workload: str, sources: Sources) -> dict[str, Curve]:
    """The losses and the tuned rates are those of the quality benchmark."""
    scores: dict[str, Any] = {name: Scores(RESULTS).get(workload, name) for name in RACERS}
    if missing := [name for name in scores if scores[name] is None]:
        raise ValueError(f"run the quality benchmark on {workload} for {', '.join(missing)} first")
    curves = {name: score.curves[0] for name, score in scores.items()}
    rates = {name: score.rate or 0.0 for name, score in scores.items()}
    return _race(WORKLOADS[workload].task(sources), curves, rates)


def maxout_race(sources: Sources) -> dict[str, Curve]:
    task = paper_maxout(sources)
    peer = Trainer(task, *OPTIMIZERS[BASELINE].code)
    run: Any = functools.cache(lambda notch, seed: peer(sweep.rate_at(notch), seed))
    notch = sweep.tune(run, 3e-3, seeds=1)
    ours = {name: Trainer(task, *OPTIMIZERS[name].code)(0.0, 0) for name in ("matrix", "block")}
    curves = ours | {BASELINE: run(notch, 0)}
    return _race(task, curves, dict.fromkeys(curves, sweep.rate_at(notch)))


def races(sources: Sources) -> dict[str, Any]:
    found = {x: functools.partial(transformer_race, x, sources) for x in TRANSFORMERS}
    return found | {"paper_maxout": functools.partial(maxout_race, sources)}


def time_to_baseline(race: dict[str, Any], name: str) -> float | None:
    """Over one NAdamW run's time, by a straight line between checkpoints. None if it never does."""
    (times, losses), baseline = race[name], Curve(*race[BASELINE])
    target = baseline.losses[-1]
    for i, loss in enumerate(losses):
        if loss <= target:
            share = (target - loss) / (losses[i - 1] - loss) if i else 0
            return (times[i] - share * (times[i] - times[i - 1])) / baseline.seconds[-1]
    return None


def race_table(saved: dict[str, Any]) -> str:
    names = ("matrix", "block", "muon", "soap")

    def cell(race: dict[str, Any], name: str) -> str | None:
        if name not in race:
            return None
        run = race[name][0][-1] / race[BASELINE][0][-1]
        turns = np.divide(*(np.diff(race[x][0], prepend=0) for x in (name, BASELINE)))
        error = turns.std(ddof=1) / len(turns) ** 0.5
        return f"{fixed(time_to_baseline(race, name)) or 'never'} ({run:.2f}±{error:.2f})"

    rows = (
        [f"`{x}`", fixed(race[BASELINE][0][-1], 1), *(cell(race, name) for name in names)]
        for x, race in saved.items()
    )
    return table(["Workload", "NAdamW, s", *(OPTIMIZERS[x].label for x in names)], rows, padding="")


def picture(saved: dict[str, Any]) -> Figure:
    shown = [name for name in TRANSFORMERS if name in saved]
    figure = Figure((3.3 * len(shown), 3.2), layout="constrained")
    for axes, workload in zip(figure.subplots(1, len(shown), squeeze=False)[0], shown, strict=True):
        race = {name: Curve(*curve) for name, curve in saved[workload].items()}
        for (name, curve), colour in zip(race.items(), ("C3", "C2", "C1", "C0"), strict=True):
            label = OPTIMIZERS[name].label + (", tuned" if OPTIMIZERS[name].has_rate else "()")
            axes.plot(*curve, color=colour, label=label, lw=2.2 if name == "matrix" else 1.2)
        baseline, lowest = race[BASELINE].losses, min(min(x.losses) for x in race.values())
        axes.axhline(baseline[-1], color="C0", lw=0.7, ls=":")
        axes.set(xlabel="Seconds on one CPU core", xlim=0, ylim=(0.99 * lowest, baseline[2]))
        axes.set_title(f"Transformer of width {workload.split('_')[1]}", fontsize=10)
    figure.axes[0].set_ylabel("Held-out loss")
    figure.axes[0].legend(fontsize=8, frameon=False)
    return figure
