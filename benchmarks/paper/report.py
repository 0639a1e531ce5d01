"""Each experiment as a function that saves its figure and returns its tables."""

from collections.abc import Callable
from pathlib import Path

from matplotlib.figure import Figure

from benchmarks.paper import claims, experiments, plots, published, tables
from benchmarks.paper.lab import Lab
from benchmarks.paper.presets import Preset
from benchmarks.paper.runs import Point


def shallow(lab: Lab, preset: Preset) -> list[str]:
    entries = experiments.compare(lab, preset.shallow)
    figure = plots.contests({preset.shallow.net: entries}, published.SHALLOW)
    _save(figure, preset.images / "paper_shallow.png")
    return [tables.contest(entries), tables.target(entries["adasecant"].curve, preset.target_epoch)]


def deep(lab: Lab, preset: Preset) -> list[str]:
    contests = {contest.net: experiments.compare(lab, contest) for contest in preset.deep}
    _save(plots.contests(contests, published.DEEP), preset.images / "paper_deep.png")
    return [f"{plots.describe(net)}\n\n{tables.contest(x)}" for net, x in contests.items()]


def clock(lab: Lab, preset: Preset) -> list[str]:
    curves = experiments.against_the_clock(lab, preset)
    _save(plots.clock(curves), preset.images / "paper_clock.png")
    return [tables.clock(curves)]


def gap(lab: Lab, preset: Preset) -> list[str]:
    curves = experiments.gap(lab, preset)
    _save(plots.gap(curves), preset.images / "paper_gap.png")
    return [tables.gap(curves)]


def ablation(lab: Lab, preset: Preset) -> list[str]:
    stages, epsilons = claims.ablate(lab, preset), claims.sweep(lab, preset, "eps")
    _save(plots.ablation(stages, epsilons), preset.images / "paper_ablation.png")
    return [tables.seeds("Change", stages), _sweep_table("ε", epsilons)]


def stage_claims(lab: Lab, preset: Preset) -> list[str]:
    scales = (f"Inputs × {scale:g}" for scale in claims.INPUT_SCALES)
    nets = (plots.describe(contest.net) for contest in preset.deep)
    return [
        tables.columns(scales, claims.input_scales(lab, preset)),
        tables.columns(nets, claims.depth(lab, preset)),
        tables.variance(claims.variance_cut(lab, preset)),
        tables.spreads(f"NLL at batch {claims.NOISY_BATCH}", claims.noisy_gradients(lab, preset)),
        tables.steadiness(claims.steadiness(lab, preset)),
        _sweep_table("Cap on γ", claims.sweep(lab, preset, "gamma_cap")),
    ]


EXPERIMENTS: dict[str, Callable[[Lab, Preset], list[str]]] = {
    "shallow": shallow,
    "deep": deep,
    "clock": clock,
    "gap": gap,
    "ablation": ablation,
    "claims": stage_claims,
}


def _sweep_table(title: str, points: dict[float, list[Point]]) -> str:
    return tables.seeds(title, {f"{value:g}": group for value, group in points.items()})


def _save(figure: Figure, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path)
