"""The ablation, and the experiments on the paper's claims about its stages."""

import numpy as np

from benchmarks.paper.experiments import available, enter
from benchmarks.paper.lab import Lab
from benchmarks.paper.presets import Preset
from benchmarks.paper.runs import Curve, Point, Run

STAGES: dict[str, dict[str, float]] = {
    "No block normalisation": {"block_normalization": False},
    "No variance reduction": {"variance_reduction": False},
    "No outlier detection": {"outlier_detection": False},
    "No Adagrad": {"adagrad": False},
    "Eq 14": {"centered": True},
    "Exact curvature": {"exact_curvature": True},
}
DEFAULT_KNOBS = {"eps": 1e-6, "gamma_cap": 1.8}
SWEEPS = {"eps": (1e-10, 1e-8, 1e-7, 1e-6, 1e-5, 1e-4, 1e-2), "gamma_cap": (0.6, 1.8, 5.4)}
INPUT_SCALES = (0.01, 1.0, 100.0)
NOISY_BATCH = 10
NOISY_EPOCHS = 0.4


def ablate(lab: Lab, preset: Preset) -> dict[str, list[Point]]:
    """Each seed's last scores, with each stage changed in turn."""
    return available(("Defaults", *STAGES), lambda name: _last(lab, preset, _run(preset, name)))


def sweep(lab: Lab, preset: Preset, knob: str) -> dict[float, list[Point]]:
    """Each seed's last scores, at each value of a hyperparameter."""
    return {value: _last(lab, preset, _with(preset, knob, value)) for value in SWEEPS[knob]}


def input_scales(lab: Lab, preset: Preset) -> dict[str, list[Point]]:
    """The first seed's last scores at each of `INPUT_SCALES`."""
    return {
        name: [
            lab.curve(_run(preset, name).but(input_scale=scale), [preset.ablation_epochs])[0]
            for scale in INPUT_SCALES
        ]
        for name in ("Defaults", "No block normalisation")
    }


def depth(lab: Lab, preset: Preset) -> dict[str, list[Point]]:
    """The last scores on the deep net."""
    run, curve = enter(lab, preset.deep, "adasecant")
    plain = run.but(knobs=STAGES["No block normalisation"])
    return {"Defaults": curve[-1:], "No block normalisation": lab.curve(plain, [curve[-1].epoch])}


def noisy_gradients(lab: Lab, preset: Preset) -> dict[str, list[float]]:
    """Each seed's NLL after a short run on small batches."""
    caps = {"Defaults": DEFAULT_KNOBS["gamma_cap"], "No variance reduction": 0}
    runs = {name: _with(preset, "gamma_cap", cap) for name, cap in caps.items()}
    return {
        name: [
            lab.screen(run.but(batch=NOISY_BATCH, seed=seed), NOISY_EPOCHS) for seed in preset.seeds
        ]
        for name, run in runs.items()
    }


def steadiness(lab: Lab, preset: Preset) -> dict[str, list[Curve]]:
    """Each seed's curve, scored after every epoch."""
    epochs = list(range(1, preset.steadiness_epochs + 1))
    return {
        name: [lab.curve(_run(preset, name).but(seed=seed), epochs) for seed in preset.seeds]
        for name in ("Defaults", "No outlier detection")
    }


def jitter(curve: Curve) -> float:
    """The RMS distance of log NLL from a parabola in log epoch: about a fraction of the NLL."""
    epochs, nll = np.log([(point.epoch, point.train_nll) for point in curve]).T
    return float(np.std(nll - np.polyval(np.polyfit(epochs, nll, 2), epochs)))


def _run(preset: Preset, name: str) -> Run:
    return Run(preset.ablation_net, "adasecant", STAGES.get(name, DEFAULT_KNOBS))


def _with(preset: Preset, knob: str, value: float) -> Run:
    return Run(preset.ablation_net, "adasecant", DEFAULT_KNOBS | {knob: value})


def _last(lab: Lab, preset: Preset, run: Run) -> list[Point]:
    return [lab.curve(run.but(seed=seed), [preset.ablation_epochs])[0] for seed in preset.seeds]
