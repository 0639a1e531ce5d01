"""What defines a training run. Its text is its key in the saved results."""

import dataclasses
from typing import Any, NamedTuple

from flax import nnx

from optax_adasecant.maxout import MaxoutNetwork


@dataclasses.dataclass(frozen=True)
class Net:
    """A maxout network. What is not named here is as in the paper."""

    depth: int
    units: int
    pieces: int
    hidden_keep: float = 0.5
    rescale_inputs: bool = False
    widened_init: bool = False
    """Whether layers after the first start at variance 1 / units, in place of 0.05²."""

    def __str__(self) -> str:
        flags = [name for name in ("rescale_inputs", "widened_init") if getattr(self, name)]
        return "-".join([f"{self.depth}x{self.units}x{self.pieces}-keep{self.hidden_keep}", *flags])

    def build(self, features: int, classes: int, seed: int) -> MaxoutNetwork:
        model = MaxoutNetwork(
            features,
            classes,
            depth=self.depth,
            units=self.units,
            pieces=self.pieces,
            hidden_dropout=1 - self.hidden_keep,
            rescale_inputs=self.rescale_inputs,
            rngs=nnx.Rngs(seed),
        )
        if self.widened_init:
            for layer in (*model.hidden[1:], model.output):
                layer.kernel[...] *= self.units**-0.5 / 0.05
        return model


@dataclasses.dataclass(frozen=True)
class Run:
    """A net and an optimizer. Runs with one seed share initial weights, batches and masks."""

    net: Net
    method: str
    knobs: dict[str, float] = dataclasses.field(default_factory=dict)
    """Numeric settings of the optimizer, which change without a new compilation."""
    batch: int = 100
    seed: int = 0
    input_scale: float = 1.0

    def __str__(self) -> str:
        settings = self.knobs | {"batch": self.batch, "seed": self.seed}
        if self.input_scale != 1:
            settings["input_scale"] = self.input_scale
        return ",".join([self.method, *(f"{name}={value:g}" for name, value in settings.items())])

    def but(self, **changes: Any) -> "Run":
        return dataclasses.replace(self, **changes)


class Point(NamedTuple):
    """Scores after an epoch, with dropout off. A run that diverged has an infinite NLL."""

    epoch: int
    train_nll: float
    valid_error: float
    test_error: float


Curve = list[Point]
