"""The command line of the quality benchmark."""

import dataclasses
import functools
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path

import tyro
from tqdm import tqdm

from benchmarks.quality import plots, report, sweep
from benchmarks.quality.data import Sources
from benchmarks.quality.methods import METHODS
from benchmarks.quality.scores import BASELINE, Scores
from benchmarks.quality.workloads import WORKLOADS
from benchmarks.results import Results
from optax_adasecant.training.errors import TrainingError

RESULTS = Path(__file__).parent / "results"


@dataclasses.dataclass(frozen=True)
class Run:
    """Train every method on every workload. Finished runs are skipped."""

    sources: tyro.conf.OmitArgPrefixes[Sources] = dataclasses.field(default_factory=Sources)
    workloads: tuple[str, ...] = tuple(WORKLOADS)
    methods: tuple[str, ...] = METHODS
    results: Path = RESULTS

    def __call__(self) -> None:
        _check_names(self.workloads, WORKLOADS)
        _check_names(self.methods, METHODS)
        for name in (bar := tqdm(self.workloads, disable=None)):
            task = functools.cache(functools.partial(WORKLOADS[name], self.sources))
            for method in self.methods:
                bar.set_description(f"{name}, {method}")
                results = Results(sweep.path(self.results, name, method))
                if "result" not in results.entries:
                    sweep.measure(task(), method, results)


@dataclasses.dataclass(frozen=True)
class Time:
    """Time NAdamW, ours and whatever reaches NAdamW's loss. Use a quiet machine, after `run`."""

    sources: tyro.conf.OmitArgPrefixes[Sources] = dataclasses.field(default_factory=Sources)
    workloads: tuple[str, ...] = tuple(WORKLOADS)
    results: Path = RESULTS

    def __call__(self) -> None:
        _check_names(self.workloads, WORKLOADS)
        scores = Scores(self.results)

        def measure(name: str) -> dict[str, float | None]:
            timed = (
                m for m in METHODS if m in (BASELINE, "block") or scores.share_to_baseline(name, m)
            )
            return sweep.time_methods(WORKLOADS[name](self.sources), timed)

        for name in tqdm(self.workloads, disable=None):
            scores.times().get(name, functools.partial(measure, name))


@dataclasses.dataclass(frozen=True)
class Distilgpt2:
    """Fine-tune the pretrained distilgpt2, downloaded from the Hugging Face Hub."""

    text: Path = Sources.text
    results: Path = RESULTS

    def __call__(self) -> None:
        from benchmarks.quality import gpt2  # only this needs the Hub's libraries

        gpt2.measure(self.text, Results(self.results / "distilgpt2.json"))


@dataclasses.dataclass(frozen=True)
class Report:
    """Print the tables of the saved results."""

    results: Path = RESULTS
    pictures: Path | None = None
    """A folder to draw the pictures in."""

    def __call__(self) -> None:
        scores = Scores(self.results)
        for title, table in report.tables(scores).items():
            print(f"## {title}\n\n{table}\n")
        if self.pictures is not None:
            self.pictures.mkdir(parents=True, exist_ok=True)
            plots.headline(scores).savefig(self.pictures / "benchmark.png", dpi=110)
            plots.curves(scores).savefig(self.pictures / "benchmark_curves.png", dpi=80)


def _check_names(given: Iterable[str], known: Iterable[str]) -> None:
    if unknown := sorted(set(given) - set(known)):
        raise ValueError(f"unknown: {', '.join(unknown)}; choose from {', '.join(known)}")


def main(argv: Sequence[str] | None = None) -> int:
    commands = {"run": Run, "time": Time, "distilgpt2": Distilgpt2, "report": Report}
    try:
        tyro.extras.subcommand_cli_from_dict(commands, args=argv)()
    except (OSError, ValueError, TrainingError) as error:
        print(f"benchmark: error: {error}", file=sys.stderr)
        return 1
    return 0
