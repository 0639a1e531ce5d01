"""The command line of the quality benchmark."""

import dataclasses
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path

import tyro

from benchmarks.quality import gpt2, plots, report, runner, sweep
from benchmarks.quality.data import Sources
from benchmarks.quality.scores import Scores
from benchmarks.quality.workloads import GROUPS, WORKLOADS
from benchmarks.results import with_tables
from optax_adasecant.training.errors import TrainingError

RESULTS = Path(__file__).parent / "results"
DOCS = Path(__file__).parents[2] / "docs"
PAGE = Path("results/quality.md")


@dataclasses.dataclass(frozen=True)
class Run:
    """Train each method on each workload. Runs that are saved already are skipped."""

    sources: tyro.conf.OmitArgPrefixes[Sources] = dataclasses.field(default_factory=Sources)
    workloads: tuple[str, ...] = ("development",)
    """Workloads, or the groups `development` and `set_aside`."""
    methods: tuple[str, ...] = ("matrix", "block")
    """Ours, peers by name, or `all`."""
    seeds: int = 3
    """At most this many. The dearest workloads have one."""
    again: bool = False
    """First delete these methods' saved runs on these workloads, of every rate and seed."""
    results: Path = RESULTS

    def __call__(self) -> None:
        _check_names(self.workloads, [*GROUPS, *WORKLOADS])
        _check_names(self.methods, ["all", *sweep.METHODS])
        if self.seeds < 1:
            raise ValueError(f"--seeds must be at least 1, got {self.seeds}")
        names = [name for given in self.workloads for name in GROUPS.get(given, [given])]
        methods = sweep.METHODS if "all" in self.methods else self.methods
        if self.again:
            for method in methods:
                sweep.forget_runs(self.results, sweep.METHODS[method].optimizer, names)
        runs = runner.training_runs(self.results, self.sources)
        for name in names:
            for method in methods:
                _, curves = sweep.choose(runs, method, name, min(self.seeds, WORKLOADS[name].seeds))
                line = f"{name}, {method}: {curves.min(axis=1).mean():.4g}"
                if found := Scores(self.results).compare(name, method):
                    line += f"; over NAdamW's {found.best:.3f}, in {found.steps:.2f} of its steps"
                print(line, flush=True)


@dataclasses.dataclass(frozen=True)
class Distilgpt2:
    """Fine-tune the pretrained distilgpt2, downloaded from the Hugging Face Hub."""

    text: Path = Sources.text
    methods: tuple[str, ...] = tuple(gpt2.RATES)
    again: bool = False
    """First delete these methods' saved runs."""
    results: Path = RESULTS

    def __call__(self) -> None:
        _check_names(self.methods, gpt2.RATES)
        if self.again:
            gpt2.forget_runs(self.results, self.methods)
        gpt2.measure(self.text, self.results, self.methods)
        print(report.distilgpt2(self.results))


@dataclasses.dataclass(frozen=True)
class Report:
    """Print the tables of the saved results."""

    results: Path = RESULTS

    def __call__(self) -> None:
        for title, table in report.tables(Scores(self.results)).items():
            print(f"## {title}\n\n{table}\n")


@dataclasses.dataclass(frozen=True)
class Page:
    """Rewrite the manual's tables and pictures from the saved results."""

    results: Path = RESULTS
    docs: Path = DOCS

    def __call__(self) -> None:
        scores, page = Scores(self.results), self.docs / PAGE
        page.write_text(with_tables(page.read_text("utf-8"), report.tables(scores)), "utf-8")
        plots.headline(scores).savefig(self.docs / "images/benchmark.png", dpi=110)
        plots.curves(scores).savefig(self.docs / "images/benchmark_curves.png", dpi=75)


def _check_names(given: Iterable[str], known: Iterable[str]) -> None:
    if unknown := sorted(set(given) - set(known)):
        raise ValueError(f"unknown: {', '.join(unknown)}; choose from {', '.join(known)}")


def main(argv: Sequence[str] | None = None) -> int:
    commands = {"run": Run, "distilgpt2": Distilgpt2, "report": Report, "page": Page}
    try:
        tyro.extras.subcommand_cli_from_dict(commands, args=argv)()
    except (OSError, ValueError, TrainingError) as error:
        print(f"benchmark: error: {error}", file=sys.stderr)
        return 1
    return 0
