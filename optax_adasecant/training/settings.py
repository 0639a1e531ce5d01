"""What a run is asked to do. These dataclasses are also the command line."""

import dataclasses
import os
from pathlib import Path
from typing import Any, Literal

import numpy as np
from flax import nnx

from optax_adasecant.maxout import MaxoutNetwork
from optax_adasecant.training.data import is_npz
from optax_adasecant.training.errors import TrainingError
from optax_adasecant.training.optimizers import OptimizerName, default_learning_rate
from optax_adasecant.training.placement import Layout
from optax_adasecant.training.scaling import ScalingRule

MAX_DEPTH = 1000
MAX_WEIGHTS = 10**9
_FLOAT32 = np.finfo(np.float32)
# The data is compared by content, so it may move.
_MAY_CHANGE_ON_RESUME = {"dataset", "data_dir", "epochs", "layout"}


@dataclasses.dataclass(frozen=True, kw_only=True)
class Settings:
    """The data, the model and how to train it."""

    dataset: str | None = None
    """digits (the default), mnist, fashion_mnist, an .npz file, or a prepared TFDS set."""
    data_dir: str | None = None
    """A folder of IDX files to read instead of downloading, or a TFDS folder."""
    scaling: ScalingRule = "auto"
    """range maps inputs onto [0, 1]; standard centres and scales each feature."""

    optimizer: OptimizerName = "adasecant"
    """This library's optimizers, or one of Optax's."""
    learning_rate: float | None = None
    """By default 1 for optimizers that need none, and a customary rate for the others."""
    epochs: int = 30
    """Passes over the training rows, counted from the start of the run."""
    batch_size: int = 100
    """Rows a step, over all devices together."""
    seed: int = 0
    """Decides the initial weights, the order of the rows and dropout."""

    depth: int = 2
    """Maxout layers."""
    units: int = 240
    """Units in each layer."""
    pieces: int = 5
    """Linear pieces in each unit."""
    input_dropout: float = 0.2
    """Probability of dropping an input."""
    hidden_dropout: float = 0.5
    """Probability of dropping a hidden unit."""
    rescale_inputs: bool = False
    """Scale kept inputs up, as kept hidden units are. The paper does not."""
    max_column_norm: float | None = 1.9365
    """Cap on the norm of each weight column; None for no cap."""

    dtype: Literal["float32", "bfloat16"] = "float32"
    """Precision of the layers' arithmetic. Parameters and optimizer state stay float32."""
    layout: Layout | None = None
    """How to use the devices. By default single in one process, data-parallel in several."""

    def __post_init__(self) -> None:
        for name in ("epochs", "batch_size", "depth", "units", "pieces"):
            self._require(name, getattr(self, name) >= 1, "at least 1")
        self._require("depth", self.depth <= MAX_DEPTH, f"at most {MAX_DEPTH}")
        self._require("seed", 0 <= self.seed < 2**32, "from 0 to 2**32 - 1")
        for name in ("input_dropout", "hidden_dropout"):
            self._require(name, 0 <= getattr(self, name) < 1, "at least 0 and below 1")
        for name in ("learning_rate", "max_column_norm"):
            value = getattr(self, name)
            fits = value is None or float(_FLOAT32.tiny) <= value <= float(_FLOAT32.max)
            self._require(name, fits, "positive and finite in float32")
        for name in ("dataset", "data_dir"):
            self._require(name, getattr(self, name) != "", "more than an empty string")

    def make_model(self, features: int, classes: int) -> MaxoutNetwork:
        """Builds the network that these settings describe."""
        fan_in = features + (self.depth - 1) * self.units
        weights = self.units * (self.pieces * fan_in + classes)
        if weights > MAX_WEIGHTS:
            raise TrainingError(
                f"--depth, --units and --pieces give {weights:,} weights on this data, "
                f"more than the limit of {MAX_WEIGHTS:,}"
            )
        return MaxoutNetwork(
            features,
            classes,
            depth=self.depth,
            units=self.units,
            pieces=self.pieces,
            input_dropout=self.input_dropout,
            hidden_dropout=self.hidden_dropout,
            rescale_inputs=self.rescale_inputs,
            max_column_norm=self.max_column_norm,
            dtype=self.dtype,
            rngs=nnx.Rngs(self.seed),
        )

    def resolved(self) -> "Settings":
        """Spells out the rate and the paths, so that they mean the same later and elsewhere."""
        dataset = self.dataset
        return dataclasses.replace(
            self,
            dataset=_absolute(dataset) if dataset and is_npz(dataset) else dataset,
            data_dir=self.data_dir and _absolute(self.data_dir),
            learning_rate=self.learning_rate or default_learning_rate(self.optimizer),
        )

    def decisive(self) -> dict[str, Any]:
        """The settings that a resumed run must share with the original, by flag."""
        values = dataclasses.asdict(self)
        return {_flag(k): v for k, v in values.items() if k not in _MAY_CHANGE_ON_RESUME}

    def _require(self, name: str, holds: bool, requirement: str) -> None:
        if not holds:
            raise TrainingError(f"{_flag(name)} must be {requirement}, got {getattr(self, name)!r}")


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def _absolute(path: str) -> str:
    return os.fspath(Path(path).expanduser().absolute())
