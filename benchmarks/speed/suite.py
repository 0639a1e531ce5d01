"""Runs the speed benchmark and prints its tables."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import jax
import optax

from benchmarks.results import Results, fixed, table
from benchmarks.speed import cases, timing
from optax_adasecant import adasecant, block_adasecant

OPTIMIZERS = {
    "adam": optax.adam(1e-3),
    "prodigy": optax.contrib.prodigy(),
    "adasecant": adasecant(),
    "block_adasecant": block_adasecant(),
    "low_memory": block_adasecant(low_memory=True),
}
# Bytes read and written for each parameter if one loop did it all: gradient, parameter and state.
ONE_PASS_BYTES = {"adam": 28, "adasecant": 108, "block_adasecant": 36}
MAIN = tuple(ONE_PASS_BYTES)


class Entry(NamedTuple):
    case: Callable[[], cases.Case]
    rounds: int
    optimizers: tuple[str, ...] = MAIN


SUITE = {
    "Update, 1M parameters": Entry(lambda: cases.matrices(1), 20),
    "Update, 8M parameters": Entry(lambda: cases.matrices(8), 15, tuple(OPTIMIZERS)),
    "Update, 10M parameters": Entry(lambda: cases.matrices(10), 10),
    "Update, 100M parameters": Entry(lambda: cases.matrices(95), 3),
    "Maxout step": Entry(cases.maxout_step, 40, (*MAIN, "prodigy")),
    "Transformer step": Entry(cases.transformer_step, 3, (*MAIN, "prodigy")),
    "Update, 30 leaves": Entry(lambda: cases.many_leaves(30), 5),
    "Update, 300 leaves": Entry(lambda: cases.many_leaves(300), 5, (*MAIN, "prodigy")),
}


def _measure(entry: Entry) -> dict[str, Any]:
    jax.clear_caches()
    chosen = {name: OPTIMIZERS[name] for name in entry.optimizers}
    return timing.compare(entry.case(), chosen, entry.rounds)


def _ratios(results: dict[str, Any], field: str, unit: float, label: str) -> str:
    def row(name: str, found: dict[str, Any]) -> list[str | None]:
        adam = found["adam"][field]
        peers = (
            fixed(found[x][field] / adam) if x in found else None for x in list(OPTIMIZERS)[1:]
        )
        return [name, fixed(adam * unit, 1), *peers]

    return table(["Case", label, *list(OPTIMIZERS)[1:]], (row(*item) for item in results.items()))


def _scaling(results: dict[str, Any]) -> str:
    rows = (
        [
            name,
            optimizer,
            fixed(x["seconds"] / x["parameters"] * 1e9),
            fixed(size * x["parameters"] / x["seconds"] / 1e9, 1) if size else None,
            fixed(x["state_arrays"]),
            fixed(x["temporary_arrays"]),
        ]
        for name, found in results.items()
        if name.endswith("parameters")
        for optimizer, x in found.items()
        for size in [ONE_PASS_BYTES.get(optimizer)]
    )
    return table(["Case", "Optimizer", "ns a parameter", "GB/s", "State", "Temporaries"], rows)


def main(results: Path) -> None:
    """Measures every case that the file lacks, then prints the tables.

    Args:
        results: The JSON file to keep the figures in. Name a new one for each machine.
    """
    saved = Results(results)
    found = {name: saved.get(name, functools.partial(_measure, x)) for name, x in SUITE.items()}
    print("## Time\n", _ratios(found, "seconds", 1e3, "Adam, ms"), sep="\n")
    print("\n## Compile time\n", _ratios(found, "compile_seconds", 1, "Adam, s"), sep="\n")
    print("\n## Size\n", _scaling(found), sep="\n")
