"""The command line of the quality benchmark."""

import dataclasses
import functools
from pathlib import Path

import tyro
from tqdm import tqdm

from benchmarks.quality import sweep
from benchmarks.quality.data import Sources
from benchmarks.quality.methods import OURS, TUNED, UNTUNED_PEERS
from benchmarks.quality.workloads import WORKLOADS
from benchmarks.results import Results

METHODS = (*TUNED, *UNTUNED_PEERS, *OURS)
RESULTS = Path(__file__).parent / "results"


@dataclasses.dataclass(frozen=True)
class Run:
    """Train every method on every workload. Finished runs are skipped."""

    sources: tyro.conf.OmitArgPrefixes[Sources] = dataclasses.field(default_factory=Sources)
    workloads: tuple[str, ...] = tuple(WORKLOADS)
    methods: tuple[str, ...] = METHODS
    results: Path = RESULTS

    def __call__(self) -> None:
        for name in (bar := tqdm(self.workloads, disable=None)):
            task = functools.cache(functools.partial(WORKLOADS[name], self.sources))
            for method in self.methods:
                bar.set_description(f"{name}, {method}")
                results = Results(sweep.path(self.results, name, method))
                if "result" not in results.entries:
                    sweep.measure(task(), method, results)
