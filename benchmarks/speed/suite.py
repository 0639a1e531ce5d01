"""Runs the speed benchmark and prints its tables."""

import functools
import statistics
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import jax
import optax

from benchmarks.fingerprint import fingerprint
from benchmarks.optimizers import OPTIMIZERS, Plan
from benchmarks.quality.data import Sources
from benchmarks.results import Results, fixed, rounded, table, with_tables
from benchmarks.speed import cases, race, timing
from benchmarks.speed.interfaces import INTERFACES

DOCS = Path(__file__).parents[2] / "docs"
PEER = "adam"
MAIN = (PEER, "matrix", "block")
COLUMNS = ("matrix", "block", "block_low_memory", "adasecant", "muon")


class Entry(NamedTuple):
    case: Callable[..., cases.Case]
    arguments: tuple[int, ...]
    rounds: int
    optimizers: tuple[str, ...] = MAIN


SUITE = {
    "8 × 1,024²": Entry(cases.matrices, (8, 1024), 5, (*MAIN, "block_low_memory", "adasecant")),
    "1,024²": Entry(cases.matrices, (1, 1024), 4, (*MAIN, "muon")),
    "4 × 512²": Entry(cases.matrices, (4, 512), 5, (*MAIN, "muon")),
    "4 × 256²": Entry(cases.matrices, (4, 256), 10, (*MAIN, "muon")),
    "Maxout step": Entry(cases.maxout_step, (), 15),
    "Transformer step": Entry(cases.transformer_step, (), 3),
    "300 leaves": Entry(cases.many_leaves, (300,), 5, (*MAIN, "adasecant")),
    "1,000 leaves": Entry(cases.many_leaves, (1000,), 3),
}


def _built(names: tuple[str, ...]) -> dict[str, optax.GradientTransformation]:
    return {name: OPTIMIZERS[name].build(Plan()) for name in names}


def _measure(entry: Entry) -> dict[str, Any]:
    return timing.compare(entry.case(*entry.arguments), _built(entry.optimizers), entry.rounds)


def _measure_interface(interface: Callable[..., Any]) -> dict[str, Any]:
    times = timing.in_turns({name: interface(x) for name, x in _built(MAIN).items()}, rounds=5)
    return {name: {"seconds": rounded(statistics.median(x[1:]))} for name, x in times.items()}


def _store(path: Path) -> Results:
    code = [OPTIMIZERS[name].code for name in (PEER, *COLUMNS)]
    return Results(path, fingerprint(code, SUITE, INTERFACES, timing.compare))


def _ratios(results: dict[str, Any], field: str, unit: float, label: str) -> str:
    def row(name: str, found: dict[str, Any]) -> list[str | None]:
        adam = found[PEER][field]
        others = (fixed(found[x][field] / adam, 1) if x in found else None for x in COLUMNS)
        return [name, fixed(adam * unit, 1), *others]

    rows = (row(name, found) for name, found in results.items() if field in found[PEER])
    return table(["Case", label, *(OPTIMIZERS[x].label for x in COLUMNS)], rows, padding="")


def _sizes(results: dict[str, Any]) -> str:
    def cell(found: Any) -> str | None:
        return found and "{state_arrays:.2f}+{temporary_arrays:.2f}".format(**found)

    names, shown = (PEER, *COLUMNS[:-1]), ("8 × 1,024²", "Transformer step")
    rows = ([x, *(cell(results[x].get(name)) for name in names)] for x in shown if x in results)
    return table(["Case", *(OPTIMIZERS[x].label for x in names)], rows, padding="")


def tables(results: Path) -> dict[str, str]:
    found = _store(results).entries
    return {
        "race": race.race_table(race.store(results).entries),
        "update": _ratios(found, "seconds", 1e3, "Adam, ms"),
        "compile": _ratios(found, "compile_seconds", 1, "Adam, s"),
        "size": _sizes(found),
    }


def main(
    results: Path, mnist: Path | None = None, only: tuple[str, ...] = (), page: bool = False
) -> None:
    """Measures every case that the file lacks, then prints the tables.

    Args:
        results: The JSON file to keep the figures in. Name a new one for each machine.
        mnist: A folder with MNIST's four IDX files. With it, whole runs are raced too.
        only: Measure just the cases whose names contain one of these.
        page: Write the tables and the picture into the manual.
    """
    races = race.races(Sources(mnist)) if mnist else {}
    costs = {name: functools.partial(_measure, entry) for name, entry in SUITE.items()}
    costs |= {name: functools.partial(_measure_interface, x) for name, x in INTERFACES.items()}
    for saved, runs in (race.store(results), races), (_store(results), costs):
        for name, run in runs.items():
            if not only or any(part in name for part in only):
                jax.clear_caches()
                saved.get(name, run)
    print(*tables(results).values(), sep="\n\n")
    if page:
        text = DOCS / "results" / "speed.md"
        text.write_text(with_tables(text.read_text("utf-8"), tables(results)), "utf-8")
        race.picture(race.store(results).entries).savefig(DOCS / "images" / "race.png", dpi=110)
