"""Races `matrix_adasecant` against tuned peers on a Llama-style model, a few minutes at a time."""

import functools
import math
import time
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax

from benchmarks.large import corpus, report
from benchmarks.optimizers import OPTIMIZERS, Plan
from benchmarks.quality.llama import Llama, Shape
from benchmarks.quality.sweep import rate_at
from benchmarks.quality.task import Task, Trainer
from benchmarks.results import Results, rounded
from benchmarks.search import best_notch


class Size(NamedTuple):
    shape: Shape
    context: int = 512
    batch: int = 128
    steps: int = 400


SIZES = {
    "125M": Size(Shape(768, 16, 12, 2**14)),
    "30M": Size(Shape(512, 7, 8, 2**14)),
    "tiny": Size(Shape(24, 2, 2, 300), context=16, batch=4, steps=40),
}
FIRST_NOTCHES = {"nadamw": -6, "muon": -5, "soap": -5}
MULTIPLIERS = 0.5, 2.0


class _OutOfTimeError(Exception):
    pass


def _task(size: Size, text: Path | None) -> Task:
    tokens = size.context * size.batch * size.steps
    rows = corpus.windows(text, tokens, size.shape.vocabulary, size.context)
    model = functools.partial(Llama, size.shape, dtype=jnp.bfloat16)
    return Task(model, *rows, size.steps, size.batch, weight_decay=0.1)


def _built(name: str, plan: Plan) -> optax.GradientTransformation:
    """Ours take the rate as their multiplier."""
    options = {} if OPTIMIZERS[name].has_rate else {"learning_rate": plan.rate}
    return optax.chain(optax.clip_by_global_norm(1.0), OPTIMIZERS[name].build(plan, **options))


def _race(label: str, text: Path | None, saved: Results, deadline: float) -> None:
    task = functools.cache(lambda: _task(SIZES[label], text))

    @functools.lru_cache(maxsize=1)
    def compiled(name: str) -> tuple[Trainer, dict[str, Any]]:
        trainer, start = Trainer(task(), functools.partial(_built, name)), time.perf_counter()
        memory: Any = trainer.compile().memory_analysis()
        held = memory.argument_size_in_bytes + memory.output_size_in_bytes
        return trainer, {
            "compile_seconds": rounded(time.perf_counter() - start),
            "peak_bytes": held - memory.alias_size_in_bytes + memory.temp_size_in_bytes,
            "steps": task().steps,
            "epochs": rounded(task().steps * SIZES[label].batch / len(task().train.inputs)),
        }

    def train(name: str, rate: float) -> dict[str, Any]:
        if time.monotonic() + report.longest_seconds(saved.entries, label) > deadline:
            raise _OutOfTimeError
        (trainer, facts), times, losses = compiled(name), [], []
        run = trainer.stretches(jax.block_until_ready(trainer.start(rate, 0)), rate, 0)
        for _ in range(task().checkpoints):
            start = time.perf_counter()
            weights = jax.block_until_ready(next(run))
            times.append(rounded(time.perf_counter() - start))
            losses.append(rounded(trainer.score(weights)))
            if time.monotonic() + times[-1] > deadline:
                raise _OutOfTimeError
        return facts | {"seconds": times, "losses": losses}

    def loss(name: str, rate: float) -> float:
        found = saved.get(report.run_key(label, name, rate), lambda: train(name, rate))
        return found["losses"][-1] or math.inf

    loss("matrix", 1.0)
    for peer, first in FIRST_NOTCHES.items():
        best_notch(lambda notch, peer=peer: loss(peer, rate_at(notch)), [first])
    for multiplier in MULTIPLIERS:
        loss("matrix", multiplier)
    loss("matrix_budget", 1.0)


def main(
    results: Path,
    sizes: tuple[str, ...] = ("125M", "30M"),
    text: Path | None = None,
    minutes: float = 8.5,
) -> None:
    """Makes the runs that are not saved yet, the most telling first, and prints the tables.

    Args:
        results: The JSON file to keep the runs in. Name a new one for each machine and text.
        sizes: Any of 125M, 30M and tiny.
        text: A file to train on, in place of the Python sources that are installed.
        minutes: It stops within this time. Call it again to go on.
    """
    if unknown := set(sizes) - set(SIZES):
        raise ValueError(f"unknown sizes: {', '.join(unknown)}; choose from {', '.join(SIZES)}")
    saved, deadline = Results(results), time.monotonic() + 60 * minutes
    ending = "The race is complete."
    try:
        for label in sizes:
            _race(label, text, saved, deadline)
    except _OutOfTimeError:
        ending = "Out of time, so a peer's best rate may be missing. Call it again to go on."
    print(*(report.runs_table(saved.entries, x) for x in sizes), ending, sep="\n\n")
