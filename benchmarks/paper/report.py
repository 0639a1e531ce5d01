"""Each experiment as a function that saves its figure, if it has one, and returns its table."""

from collections.abc import Callable, Iterable
from pathlib import Path

from matplotlib.figure import Figure

from benchmarks.paper import claims, experiments, plots, published, tables
from benchmarks.paper.lab import Lab, NotRunError
from benchmarks.paper.presets import Contest, Preset
from benchmarks.results import with_tables


def shallow(lab: Lab, preset: Preset) -> str:
    return _contest(lab, preset.shallow, published.SHALLOW, preset.images / "paper_shallow.png")


def deep(lab: Lab, preset: Preset) -> str:
    return _contest(lab, preset.deep, published.DEEP, preset.images / "paper_deep.png")


def clock(lab: Lab, preset: Preset) -> str:
    curves = experiments.against_the_clock(lab, preset)
    _save(plots.clock(curves), preset.images / "paper_clock.png")
    return tables.clock(curves)


def ablation(lab: Lab, preset: Preset) -> str:
    if not (stages := claims.ablate(lab, preset)):
        raise NotRunError
    return tables.seeds("Change", stages)


def epsilon(lab: Lab, preset: Preset) -> str:
    return _sweep(lab, preset, "eps", "ε")


def gamma_cap(lab: Lab, preset: Preset) -> str:
    return _sweep(lab, preset, "gamma_cap", "Cap on γ")


def input_scale(lab: Lab, preset: Preset) -> str:
    scales = (f"Inputs × {scale:g}" for scale in claims.INPUT_SCALES)
    return tables.columns(scales, claims.input_scales(lab, preset))


def depth(lab: Lab, preset: Preset) -> str:
    return tables.columns([plots.describe(preset.deep.net)], claims.depth(lab, preset))


def noise(lab: Lab, preset: Preset) -> str:
    return tables.spreads(f"NLL at batch {claims.NOISY_BATCH}", claims.noisy_gradients(lab, preset))


def steadiness(lab: Lab, preset: Preset) -> str:
    return tables.steadiness(claims.steadiness(lab, preset))


_FIGURES = (shallow, deep, clock)
_CLAIMS = (ablation, epsilon, gamma_cap, input_scale, depth, noise, steadiness)
EXPERIMENTS: dict[str, Callable[[Lab, Preset], str]] = {x.__name__: x for x in _FIGURES + _CLAIMS}


def measure(lab: Lab, preset: Preset, names: Iterable[str]) -> dict[str, str]:
    """Each experiment's table, or "" for one that is not saved and cannot be run."""
    found = experiments.available(names, lambda name: EXPERIMENTS[name](lab, preset))
    return {name: found.get(name, "") for name in names}


def rewritten(page: str, found: dict[str, str]) -> str:
    """An experiment without results needs no place on the page. If it has one, that is emptied."""
    return with_tables(page, {name: x for name, x in found.items() if x or f"<!-- {name} " in page})


def _contest(lab: Lab, contest: Contest, paper: dict[int, float], picture: Path) -> str:
    if not (entries := experiments.compare(lab, contest)):
        raise NotRunError
    _save(plots.contest(contest.net, entries, paper), picture)
    return tables.contest(entries)


def _sweep(lab: Lab, preset: Preset, knob: str, title: str) -> str:
    points = claims.sweep(lab, preset, knob)
    return tables.seeds(title, {f"{value:g}": group for value, group in points.items()})


def _save(figure: Figure, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path)
