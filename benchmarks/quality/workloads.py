"""The list of workloads. To add one, write a function from `Sources` to a `Task` and list it."""

from collections.abc import Callable
from typing import NamedTuple

from benchmarks.quality import development, set_aside
from benchmarks.quality.data import Sources
from benchmarks.quality.task import Task


class Workload(NamedTuple):
    task: Callable[[Sources], Task]
    first_rate: float = 1e-2  # the middle of the three rates that a search starts from
    seeds: int = 3
    in_means: bool = True  # not if its loss can fall by orders of magnitude, and swamp a mean


def _by_name(*workloads: Workload) -> dict[str, Workload]:
    return {workload.task.__name__: workload for workload in workloads}


DEVELOPMENT = _by_name(
    Workload(development.transformer_96, seeds=1),
    Workload(development.transformer_128, seeds=1),
    Workload(development.transformer),
    Workload(development.transformer_long),
    Workload(development.transformer_decay),
    Workload(development.fine_tune, 3e-3),
    Workload(development.maxout),
    Workload(development.maxout_short),
    Workload(development.maxout_long, 3e-3),
    Workload(development.maxout_batch_4, 3e-3),
    Workload(development.maxout_deep),
    Workload(development.autoencoder),
    Workload(development.logistic_large, 1e-4),
    Workload(development.logistic_small, 3),
    Workload(development.convnet),
    Workload(development.recurrent),
    Workload(development.embeddings),
    Workload(development.adapter),
    Workload(development.small_set),
    Workload(development.unscaled_inputs, 3e-3),
    Workload(development.curve_fit, in_means=False),
)
SET_ASIDE = _by_name(
    Workload(set_aside.transformer_256, seeds=1),
    Workload(set_aside.resnet),
    Workload(set_aside.vision_transformer),
    Workload(set_aside.diffusion),
    Workload(set_aside.lstm_batch_2),
    Workload(set_aside.photograph_long),
    Workload(set_aside.burgers, in_means=False),
)
GROUPS = {"development": DEVELOPMENT, "set_aside": SET_ASIDE}
WORKLOADS = DEVELOPMENT | SET_ASIDE
