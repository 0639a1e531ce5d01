"""The command line that reproduces the paper."""

import dataclasses
import sys
from collections.abc import Sequence
from pathlib import Path

import tyro

from benchmarks.paper import report
from benchmarks.paper.lab import Lab
from benchmarks.paper.presets import PRESETS, PresetName
from benchmarks.paper.trainer import Trainer
from benchmarks.results import origins_table
from optax_adasecant.training.data import load_dataset
from optax_adasecant.training.errors import TrainingError


@dataclasses.dataclass(frozen=True)
class Reproduce:
    """Reproduces the Adasecant paper: makes the runs not saved yet, then the figures and tables."""

    preset: PresetName = "quick"
    """`quick` takes minutes, `one-core` gives the published results, `full` is the paper's size."""
    mnist: Path | None = None
    """A folder with MNIST's four IDX files. Saved results are shown without it."""
    experiments: tuple[str, ...] = tuple(report.EXPERIMENTS)
    """The first three are the paper's Figures 1a, 1b and 2. The rest test its other claims."""
    out: Path | None = None
    """A folder for results and figures, in place of the preset's. An empty one starts afresh."""
    adasecant_epochs: int | None = None
    """How long Adasecant trains in Figure 1a. The paper has 350."""
    page: Path | None = None
    """A Markdown page whose tables to rewrite."""

    def run(self) -> None:
        if unknown := sorted(set(self.experiments) - set(report.EXPERIMENTS)):
            known = ", ".join(report.EXPERIMENTS)
            raise ValueError(f"unknown: {', '.join(unknown)}; choose from {known}")
        preset = PRESETS[self.preset]
        if self.out is not None:
            preset = dataclasses.replace(preset, results=self.out, images=self.out)
        if self.adasecant_epochs is not None:
            if self.adasecant_epochs < 1:
                raise ValueError("--adasecant-epochs must be at least 1")
            epochs = {"adasecant": self.adasecant_epochs}
            shallow = dataclasses.replace(preset.shallow, other_epochs=epochs)
            preset = dataclasses.replace(preset, shallow=shallow)
        lab = Lab(
            preset.results, self.mnist and (lambda: Trainer(load_dataset(data_dir=self.mnist)))
        )
        found = report.measure(lab, preset, self.experiments)
        if not any(found.values()):
            raise ValueError("these runs are not saved yet; pass --mnist FOLDER to make them")
        found["origins"] = origins_table(lab.origins())
        for name, table in found.items():
            print(f"## {name}\n\n{table or 'Not run.'}\n")
        if self.page is not None:
            self.page.write_text(report.rewritten(self.page.read_text("utf-8"), found), "utf-8")
        print(f"Results are in {preset.results}, and figures in {preset.images}.")


def main(arguments: Sequence[str] | None = None) -> int:
    """Returns the exit status."""
    try:
        tyro.cli(Reproduce, args=arguments).run()
    except (OSError, ValueError, TrainingError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("Stopped. The same command picks up from here.", file=sys.stderr)
        return 130
    return 0
