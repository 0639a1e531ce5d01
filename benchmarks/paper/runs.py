"""What defines a training run. Its text is its key in the saved results."""

import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple

import optax
from flax import nnx

from benchmarks.optimizers import OPTIMIZERS
from optax_adasecant.maxout import MaxoutNetwork


@dataclasses.dataclass(frozen=True)
class Net:
    """A maxout network. What is not named here is as in the paper."""

    depth: int
    units: int
    pieces: int
    hidden_keep: float = 0.5
    widened_init: bool = False
    """Whether layers after the first start at variance 1 / units, in place of 0.05²."""

    def __str__(self) -> str:
        flag = "-widened_init" if self.widened_init else ""
        return f"{self.depth}x{self.units}x{self.pieces}-keep{self.hidden_keep}{flag}"

    def build(self, features: int, classes: int, seed: int) -> MaxoutNetwork:
        model = MaxoutNetwork(
            features,
            classes,
            depth=self.depth,
            units=self.units,
            pieces=self.pieces,
            hidden_dropout=1 - self.hidden_keep,
            rngs=nnx.Rngs(seed),
        )
        if self.widened_init:
            for layer in (*model.hidden[1:], model.output):
                layer.kernel[...] *= self.units**-0.5 / 0.05
        return model


class Recipe(NamedTuple):
    """What a run's compiled optimizer depends on."""

    build: Callable[..., optax.GradientTransformation]
    switches: tuple[tuple[str, bool], ...]
    knob_names: tuple[str, ...]


@dataclasses.dataclass(frozen=True)
class Run:
    """A net and an optimizer. Runs with one seed share initial weights, batches and masks."""

    net: Net
    method: str
    knobs: dict[str, float] = dataclasses.field(default_factory=dict)
    """Settings of the optimizer. All but booleans change without a new compilation."""
    batch: int = 100
    seed: int = 0
    input_scale: float = 1.0

    def __str__(self) -> str:
        settings = self.knobs | {"batch": self.batch, "seed": self.seed}
        if self.input_scale != 1:
            settings["input_scale"] = self.input_scale
        return ",".join([self.method, *(f"{name}={value:g}" for name, value in settings.items())])

    @property
    def recipe(self) -> Recipe:
        switches = {name: x for name, x in self.knobs.items() if isinstance(x, bool)}
        numbers = (name for name in self.knobs if name not in switches)
        return Recipe(OPTIMIZERS[self.method].build, tuple(switches.items()), tuple(numbers))

    def but(self, **changes: Any) -> "Run":
        return dataclasses.replace(self, **changes)


class Point(NamedTuple):
    """Scores after an epoch, with dropout off. A run that diverged has an infinite NLL."""

    epoch: int
    train_nll: float
    valid_error: float
    test_error: float


Curve = list[Point]
