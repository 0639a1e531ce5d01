"""Runs the trials, the games and the soaks, and tabulates them."""

import functools
import statistics
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
import optax

from benchmarks.optimizers import OPTIMIZERS, Plan
from benchmarks.quality import data
from benchmarks.quality.data import Sources
from benchmarks.quality.sweep import rate_at
from benchmarks.results import Results, origins_table, rounded, table, with_tables
from benchmarks.safety import games, soak, trials
from benchmarks.safety.loop import Labelled
from benchmarks.search import best_notch

RESULTS = Path(__file__).parent / "results.json"
PAGE = Path(__file__).parents[2] / "docs" / "results" / "safety.md"
OURS = ("matrix", "block", "secant_adam")
PEER = "adam"
SOAK_STEPS = 100_000
GAME_SEEDS, SCREENING_SEEDS = 24, 6


class Data(NamedTuple):
    digits: Labelled
    text: Any


def permuted(optimizer: Any, found: Data, _: Any) -> Any:
    return trials.changing_data(optimizer, found.digits, 1000, 1000, 9)


def permuted_late(optimizer: Any, found: Data, _: Any) -> Any:
    return trials.changing_data(optimizer, found.digits, 15_000, 500, 1)


def permuted_fast(optimizer: Any, found: Data, _: Any) -> Any:
    return trials.changing_data(optimizer, found.digits, 200, 200, 20)


def edited(optimizer: Any, found: Data, edit: Any) -> Any:
    both = jax.lax.map(
        functools.partial(trials.edited, optimizer, found.digits, 3000, 600, edit),
        np.array([False, True]),
    )
    return both[0] / both[1]


def chained(optimizer: Any, found: Data, link: Any) -> Any:
    later = optax.trace(link[0]), optax.scale(link[1])
    return trials.plain(optax.chain(optimizer, *later), found.digits, 2000)


def raw_units(optimizer: Any, _: Data, units: Any) -> Any:
    return trials.raw_units(optimizer, *units, steps=3000)


def late_rows(optimizer: Any, _: Data, rows: Any) -> Any:
    return trials.late_rows(optimizer, 20_000, 500, rows)


def bad_row(optimizer: Any, *_: Any) -> Any:
    spoilt, clean = jax.lax.map(
        functools.partial(trials.bad_row, optimizer), np.array([1e4, 1], np.float32)
    )
    return spoilt / clean


def masked(optimizer: Any, found: Data, _: Any) -> Any:
    return trials.masked(optimizer, found.digits)


def kernel(optimizer: Any, *_: Any) -> Any:
    return trials.kernel(optimizer)


TRIALS: dict[str, tuple[Callable[..., Any], Any]] = {
    "Ten permutations": (permuted, 0),
    "One, at step 15,000": (permuted_late, 0),
    "One every 200 steps": (permuted_fast, 0),
    "Rewound": (edited, 0),
    "New head": (edited, 1),
    "Pruned": (edited, 2),
    "`trace(0.9)`": (chained, (0.9, 1.0)),
    "`scale(3)`": (chained, (0.0, 3.0)),
    "Averaged": (chained, (0.9, 0.1)),
    "k = 1e-3": (raw_units, (1e-3, 5.0)),
    "k = 1e-6": (raw_units, (1e-6, 5.0)),
    "k = 1e3, A = 1e-4": (raw_units, (1e3, 1e-4)),
    "40 late rows": (late_rows, 40),
    "2 late rows": (late_rows, 2),
    "One bad row": (bad_row, 0),
    "Masked": (masked, 0),
    "Kernel": (kernel, 0),
}
# Each with the first momentum that is usual for Adam there.
GAMES = {"PPO": (games.pendulum, 0.9), "GAN": (games.ring, 0.5)}
SOAKS: dict[str, tuple[Callable[..., soak.Model], tuple[str, ...]]] = {
    "Transformer": (soak.transformer, ("text",)),
    "Dead units": (soak.dead_units, ("digits",)),
    "Batch norm": (soak.batch_norm, ("digits",)),
    "Three factors": (soak.factors, ()),
    "16-bit weights": (soak.narrow_weights, ("digits",)),
}


def _optimizer(key: str) -> str:
    return key.partition(",")[0]


def measure(results: Path, load: Callable[[], Data], names: Sequence[str]) -> Iterator[str]:
    """Makes each figure that is not saved yet, and yields a line for it."""

    @functools.lru_cache(maxsize=1)
    def compiled(name: str, trial: Callable[..., Any]) -> Callable[..., Any]:
        jax.clear_caches()
        return jax.jit(lambda rate, *rest: trial(OPTIMIZERS[name].build(Plan(rate=rate)), *rest))

    def tried(name: str, trial: Callable[..., Any], setting: Any) -> float | None:
        @functools.cache
        def loss(notch: int) -> float:
            found = float(compiled(name, trial)(rate_at(notch), load(), setting))
            return found if np.isfinite(found) else np.inf

        # Only a loss is something to tune for.
        swept = name == PEER and trial not in (edited, bad_row, masked)
        return rounded(loss(best_notch(loss, range(-7, -3), -16, 0) if swept else -6))

    def played(name: str, game: Callable[..., Any], momentum: float) -> list[float | None]:
        @jax.jit
        def play(rate: Any, seed: Any) -> Any:
            peer = optax.adam(rate, momentum)
            return game(peer if name == PEER else OPTIMIZERS[name].build(Plan()), seed)

        @functools.cache
        def scores(notch: int, seeds: int = SCREENING_SEEDS) -> list[float]:
            return [float(play(rate_at(notch), seed)) for seed in range(seeds)]

        notch = best_notch(lambda x: -sum(scores(x)), range(-6, -3)) if name == PEER else -6
        return list(map(rounded, scores(notch, GAME_SEEDS)))

    def soaked(name: str, model: Callable[..., soak.Model], needs: Sequence[str]) -> Any:
        def run(found: Data) -> Any:
            built = model(*(getattr(found, x) for x in needs))
            return soak.soak(OPTIMIZERS[name].build(Plan()), built, SOAK_STEPS)

        return {k: rounded(float(x)) for k, x in jax.jit(run)(load()).items()}

    saved = Results(results)
    for name in names:
        for label, (trial, setting) in TRIALS.items():
            compute = functools.partial(tried, name, trial, setting)
            key = f"{name}, {label}"
            yield f"{key}: {saved.get(key, compute)}"
        for label, game in GAMES.items():
            key = f"{name}, {label}"
            yield f"{key}: {saved.get(key, functools.partial(played, name, *game))}"
    for label, (model, needs) in SOAKS.items():
        for name in names:
            key = f"{name}, {label}"
            yield f"{key}: {saved.get(key, functools.partial(soaked, name, model, needs))}"


def tables(results: Path) -> dict[str, str]:
    names, saved = (*OURS, PEER), Results(results)

    def figure(name: str, label: str) -> str | None:
        found = saved.entries.get(f"{name}, {label}")
        return None if found is None else f"{found:.3g}"

    def outcome(name: str, label: str) -> str | None:
        if not (scores := saved.entries.get(f"{name}, {label}")):
            return None
        error = statistics.stdev(scores) / len(scores) ** 0.5
        failed = f"; {sum(x < games.FAILED_RETURN for x in scores)} fail" if label == "PPO" else ""
        return f"{statistics.mean(scores):.3g}±{error:.1f}{failed}"

    def ending(name: str, label: str) -> str | None:
        found = saved.entries.get(f"{name}, {label}")
        return found and "{loss:.3g}; {rise:.1f}; {largest:.3g}".format(**found)

    header = ["", *(OPTIMIZERS[name].label for name in names)]
    origins = ((_optimizer(key), x) for key, x in saved.origins.items() if _optimizer(key) in names)
    return {
        title: table(header, ([x, *(cell(name, x) for name in names)] for x in labels), padding="")
        for title, cell, labels in (
            ("trials", figure, TRIALS),
            ("games", outcome, GAMES),
            ("soaks", ending, SOAKS),
        )
    } | {"origins": origins_table(origins)}


def main(
    mnist: Path = Sources.mnist,
    text: Path = Sources.text,
    optimizers: tuple[str, ...] = (*OURS, PEER),
    again: bool = False,
    results: Path = RESULTS,
    page: Path | None = None,
) -> None:
    """Runs what the results lack, and prints the tables.

    Args:
        mnist: A folder with MNIST's four IDX files.
        text: A text file, or a folder of `.u8` files.
        optimizers: By their names in `benchmarks.optimizers`.
        again: First delete these optimizers' saved figures.
        results: The JSON file to keep the figures in.
        page: A page of the manual to write the tables into.
    """

    @functools.cache
    def load() -> Data:
        digits = Labelled(*data.pooled(mnist)[0])
        return jax.device_put(Data(digits, np.frombuffer(data.read_text(text), np.uint8)))

    if again:
        Results(results).forget(lambda key: _optimizer(key) in optimizers)
    for line in measure(results, load, optimizers):
        print(line, flush=True)
    print(*tables(results).values(), sep="\n\n")
    if page is not None:
        page.write_text(with_tables(page.read_text("utf-8"), tables(results)), "utf-8")
