"""The command line that reproduces the paper."""

import dataclasses
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

import tyro

from benchmarks.paper.lab import Lab
from benchmarks.paper.presets import PRESETS, PresetName
from benchmarks.paper.report import EXPERIMENTS
from benchmarks.paper.trainer import Trainer
from optax_adasecant.training.data import load_dataset
from optax_adasecant.training.errors import TrainingError

Experiment = Literal["shallow", "deep", "clock", "gap", "ablation", "claims"]


@dataclasses.dataclass(frozen=True)
class Reproduce:
    """Reproduces the Adasecant paper: makes the runs not saved yet, then the figures and tables."""

    preset: PresetName = "quick"
    """`quick` takes minutes, `one-core` gives the published results, `full` is the paper's size."""
    mnist: Path | None = None
    """A folder with MNIST's four IDX files. Saved results are shown without it."""
    experiments: tuple[Experiment, ...] = ("shallow", "deep", "clock", "gap", "ablation", "claims")
    """Figure 1a, Figure 1b, Figure 2, the authors' settings, the ablation, the other claims."""
    out: Path | None = None
    """A folder for results and figures, in place of the preset's. An empty one starts afresh."""
    adasecant_epochs: int | None = None
    """Trains Adasecant for longer than the preset does in Figure 1a. The paper has 350."""
    sparse: bool = False
    """Skip zeros in matrix products, which is faster on a CPU. Needs a C++ compiler."""
    fused: bool = False
    """Run Adasecant's rule as one C++ loop, in place of the library's. Also faster on a CPU."""

    def run(self) -> None:
        preset = PRESETS[self.preset]
        if self.out is not None:
            preset = dataclasses.replace(preset, results=self.out, images=self.out)
        if self.adasecant_epochs is not None:
            if self.adasecant_epochs < preset.shallow.epochs:
                raise TrainingError(f"--adasecant-epochs must be at least {preset.shallow.epochs}")
            longer = {"adasecant": self.adasecant_epochs}
            shallow = dataclasses.replace(preset.shallow, longer=longer)
            preset = dataclasses.replace(preset, shallow=shallow)
        lab = Lab(preset.results, self.preset, self._make_trainer)
        for name in self.experiments:
            print(f"## {name}", *EXPERIMENTS[name](lab, preset), sep="\n\n", end="\n\n", flush=True)
        print(f"Results are in {preset.results}, and figures in {preset.images}.")

    def _make_trainer(self) -> Trainer:
        if self.mnist is None:
            raise TrainingError("some runs are not saved yet; pass --mnist FOLDER to make them")
        return Trainer(load_dataset(data_dir=self.mnist), skip_zeros=self.sparse, fuse=self.fused)


def main(arguments: Sequence[str] | None = None) -> int:
    """Returns the exit status."""
    try:
        tyro.cli(Reproduce, args=arguments).run()
    except (TrainingError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("Stopped. The same command picks up from here.", file=sys.stderr)
        return 130
    return 0
