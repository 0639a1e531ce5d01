"""Runs the speed benchmark and prints its tables."""

import functools
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, NamedTuple

import jax

from benchmarks.optimizers import OPTIMIZERS
from benchmarks.quality.data import Sources
from benchmarks.results import Results, fixed, origins_table, rounded, table, with_tables
from benchmarks.speed import cases, interfaces, race, timing
from benchmarks.speed.interfaces import COMMANDS, INTERFACES, ON_A_MESH, PEER

DOCS = Path(__file__).parents[2] / "docs"
MAIN = (PEER, "matrix", "block")
EXPERTS = "Stacked experts, on each of 8 devices"
COLUMNS = ("matrix", "block", "block_low_memory", "adasecant", "muon")


class Entry(NamedTuple):
    case: Callable[..., cases.Case]
    arguments: tuple[int, ...]
    rounds: int
    optimizers: tuple[str, ...] = MAIN


SUITE = {
    "8 × 1,024²": Entry(cases.matrices, (8, 1024), 5, (*MAIN, "block_low_memory", "adasecant")),
    "1,024²": Entry(cases.matrices, (1, 1024), 5, (*MAIN, "muon")),
    "3,200²": Entry(cases.matrices, (1, 3200), 5),
    "4 × 512²": Entry(cases.matrices, (4, 512), 5, (*MAIN, "muon")),
    "4 × 256²": Entry(cases.matrices, (4, 256), 10, (*MAIN, "muon")),
    "Maxout step": Entry(cases.maxout_step, (), 15),
    "Transformer step": Entry(cases.transformer_step, (256, 4, 2048), 5),
    "300 leaves": Entry(cases.many_leaves, (300,), 5, (*MAIN, "adasecant")),
    "1,000 leaves": Entry(cases.many_leaves, (1000,), 5),
}
ON_ACCELERATORS = {
    "Large transformer step": Entry(cases.transformer_step, (1024, 6, 32_768), 5, (*MAIN, "muon"))
}


def _measure(entry: Entry) -> dict[str, Any]:
    optimizers = {name: interfaces.built(name) for name in entry.optimizers}
    return timing.compare(entry.case(*entry.arguments), optimizers, entry.rounds)


def _measure_interface(interface: Callable[..., Any]) -> dict[str, Any]:
    names = (*MAIN, "muon") if interface in interfaces.BESIDE_MUON else MAIN
    times = timing.in_turns({name: interface(name) for name in names}, rounds=10)
    return {x: {"seconds": rounded(timing.usual_seconds(times[x], x == "matrix"))} for x in names}


def _measure_memory(memory: Callable[..., Any]) -> dict[str, Any]:
    return {name: memory(name) for name in MAIN}


def _measure_command(command: Callable[..., Any]) -> dict[str, Any]:
    return {name: {"seconds": rounded(timing.seconds(command(name)))} for name in MAIN}


COSTS = {
    name: functools.partial(measure, case)
    for measure, group in (
        (_measure, SUITE | ON_ACCELERATORS),
        (_measure_interface, INTERFACES | ON_A_MESH),
        (_measure_memory, {EXPERTS: interfaces.experts}),
        (_measure_command, COMMANDS),
    )
    for name, case in group.items()
}


def _is_possible(name: str) -> bool:
    if name in (*ON_A_MESH, EXPERTS):
        return jax.device_count() >= interfaces.MESH_SIZE
    return name not in ON_ACCELERATORS or jax.default_backend() != "cpu"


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

    names = PEER, *COLUMNS[:-1]
    shown = "8 × 1,024²", "1,024²", "3,200²", "Transformer step", EXPERTS
    rows = ([x, *(cell(results[x].get(name)) for name in names)] for x in shown if x in results)
    return table(["Case", *(OPTIMIZERS[x].label for x in names)], rows, padding="")


def _saved(results: Path, names: Iterable[str]) -> dict[str, Any]:
    saved = Results(results).entries
    return {name: saved[name] for name in names if name in saved}


def tables(results: Path) -> dict[str, str]:
    found = _saved(results, COSTS)
    return {
        "race": race.race_table(_saved(results, race.RACES)),
        "update": _ratios(found, "seconds", 1e3, "Adam, ms"),
        "compile": _ratios(found, "compile_seconds", 1, "Adam, s"),
        "size": _sizes(found),
        "origins": origins_table(Results(results).origins.items()),
    }


def main(
    results: Path,
    mnist: Path | None = None,
    text: Path = Sources.text,
    only: tuple[str, ...] = (),
    again: bool = False,
    page: Path | None = None,
    picture: Path | None = None,
) -> None:
    """Measures every case that the file lacks, then prints the tables.

    Args:
        results: The JSON file to keep the figures in. Name a new one for each machine.
        mnist: A folder with MNIST's four IDX files. With it, whole runs are raced too.
        text: For the races: a text file, or a folder of `.u8` files.
        only: Measure just the cases whose names contain one of these.
        again: First delete those cases' saved figures. A case times its optimizers together.
        page: A page of the manual to write the tables into.
        picture: Where to draw the races.
    """
    races = race.races(Sources(mnist, text=text)) if mnist else {}
    chosen = {
        name: run
        for name, run in (races | COSTS).items()
        if _is_possible(name) and (not only or any(part in name for part in only))
    }
    if again:
        Results(results).forget(chosen.__contains__)
    for name, run in chosen.items():
        jax.clear_caches()
        Results(results).get(name, run)
    print(*tables(results).values(), sep="\n\n")
    if page:
        page.write_text(with_tables(page.read_text("utf-8"), tables(results)), "utf-8")
    if picture:
        race.picture(_saved(results, race.RACES)).savefig(picture, dpi=110)
