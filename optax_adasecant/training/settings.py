"""What a run is asked to do. These dataclasses are also the command line."""

import dataclasses
import os
from typing import Any, Literal

from optax_adasecant.training.choices import COLUMN_TYPES, Layout, ScalingRule, Task
from optax_adasecant.training.errors import TrainingError
from optax_adasecant.training.optimizers import DEFAULT_OPTIMIZER, OPTIMIZERS

MAX_DEPTH = 1000
_FLOAT32_RANGE = (1.1754944e-38, 3.4028234e38)
_NETWORK = (
    *("depth", "units", "pieces", "input_dropout", "hidden_dropout"),
    *("rescale_inputs", "max_column_norm", "dtype", "seed"),
)
# The data is compared by content, so it may move and change its format.
_DATA_SOURCE = ("dataset", "data_dir", "label_column", "ignore_columns", "encoding")
_MAY_CHANGE_ON_RESUME = (*_DATA_SOURCE, "labels_are_classes", "epochs", "layout")
# Of inputs and of hidden units. The noise of dropout costs a regression its precision.
_DROPOUT = {"classification": (0.2, 0.5), "regression": (0.0, 0.0)}


def _field(default: Any, meaning: str, **flag_options: Any) -> Any:
    return dataclasses.field(default=default, metadata={"help": meaning, **flag_options})


@dataclasses.dataclass(frozen=True, kw_only=True)
class Settings:
    """The data, the model and how to train it."""

    dataset: str | None = _field(
        None,
        "digits (the default), mnist, fashion_mnist, a .csv, .tsv, .xlsx, .parquet or .npz file, "
        "a folder with a subfolder of pictures for each class, or a prepared TFDS set",
    )
    data_dir: str | None = _field(
        None, "a folder of IDX files to read instead of downloading, or a TFDS folder"
    )
    label_column: str | None = _field(None, "the column of a table that holds the labels")
    ignore_columns: tuple[str, ...] = _field((), "columns of a table to leave out")
    column_types: tuple[str, ...] = _field(
        (), f"how to read columns; TYPE is one of {', '.join(COLUMN_TYPES)}", metavar="NAME=TYPE"
    )
    encoding: str | None = _field(None, "of a text file that is not UTF-8, UTF-16 or Windows-1252")
    task: Literal["auto", "classification", "regression"] = _field(
        "auto", "whether the labels are classes or numbers; auto infers that where it is plain"
    )
    labels_are_classes: bool = _field(False, "take each label as written for a class, even N/A")
    scaling: ScalingRule = _field(  # noqa: RUF009
        "auto",
        "range maps inputs onto [0, 1]; standard centres and scales each feature; "
        "robust does so too, and tames wild values",
    )

    optimizer: str | None = _field(
        None,
        f"this library's or Optax's; by default {DEFAULT_OPTIMIZER}, or a resumed run's own",
        choices=tuple(OPTIMIZERS),
    )
    learning_rate: float | None = _field(
        None, "by default 1 for optimizers that need none, and a customary rate for the others"
    )
    epochs: int = _field(30, "passes over the training rows, counted from the start of the run")
    batch_size: int = _field(100, "rows a step, over all devices together")
    seed: int = _field(0, "decides the initial weights, the order of the rows and dropout")

    depth: int = _field(2, "maxout layers")
    units: int = _field(240, "units in each layer")
    pieces: int = _field(5, "linear pieces in each unit")
    input_dropout: float | None = _field(
        None, "probability of dropping an input; by default 0.2, or 0 for regression"
    )
    hidden_dropout: float | None = _field(
        None, "probability of dropping a hidden unit; by default 0.5, or 0 for regression"
    )
    rescale_inputs: bool = _field(
        False, "scale kept inputs up, as kept hidden units are; the paper does not"
    )
    max_column_norm: float | None = _field(
        1.9365, "cap on the norm of each weight column; None for no cap"
    )

    dtype: Literal["float32", "bfloat16"] = _field(
        "float32", "of the layers' arithmetic; parameters and optimizer state stay float32"
    )
    layout: Layout | None = _field(  # noqa: RUF009
        None, "how to use the devices; by default single in one process, data-parallel in several"
    )

    def __post_init__(self) -> None:
        # As they are stored, whether a program gave paths, a list or one name.
        for name in ("dataset", "data_dir"):
            if isinstance(value := getattr(self, name), os.PathLike):
                object.__setattr__(self, name, os.fspath(value))
        for name in ("ignore_columns", "column_types"):
            value = getattr(self, name)
            object.__setattr__(self, name, (value,) if isinstance(value, str) else (*value,))
        types = (entry.rpartition("=") for entry in self.column_types)
        are_types = all(column and kind in COLUMN_TYPES for column, _, kind in types)
        self._require("column_types", are_types, f"NAME=TYPE, of {', '.join(COLUMN_TYPES)}")
        for name in ("epochs", "batch_size", "depth", "units", "pieces"):
            self._require(name, getattr(self, name) >= 1, "at least 1")
        self._require("depth", self.depth <= MAX_DEPTH, f"at most {MAX_DEPTH}")
        self._require("seed", 0 <= self.seed < 2**32, "from 0 to 2**32 - 1")
        is_offered = self.optimizer in (None, *OPTIMIZERS)
        self._require("optimizer", is_offered, f"one of {', '.join(OPTIMIZERS)}")
        for name in ("input_dropout", "hidden_dropout"):
            self._require(name, 0 <= (getattr(self, name) or 0) < 1, "at least 0 and below 1")
        for name in ("learning_rate", "max_column_norm"):
            value = getattr(self, name)
            fits = value is None or _FLOAT32_RANGE[0] <= value <= _FLOAT32_RANGE[1]
            self._require(name, fits, "positive and finite in float32")
        for name in ("dataset", "data_dir", "label_column"):
            self._require(name, getattr(self, name) != "", "more than an empty string")

    def network(self) -> dict[str, Any]:
        """The keyword arguments of `make_network`, once `with_task` has been applied."""
        return {name: getattr(self, name) for name in _NETWORK}

    def with_task(self, task: Task) -> "Settings":
        """Spells out the task, and the dropout that goes with it."""
        given = (self.input_dropout, self.hidden_dropout)
        inputs, hidden = (b if a is None else a for a, b in zip(given, _DROPOUT[task], strict=True))
        task = task if self.task == "auto" else self.task
        return dataclasses.replace(self, task=task, input_dropout=inputs, hidden_dropout=hidden)

    def with_optimizer(self, earlier: "Settings | None" = None) -> "Settings":
        """Spells out the optimizer and its rate: as given, as a resumed run had, or the default."""
        own = (earlier and earlier.optimizer) or DEFAULT_OPTIMIZER
        name, rate = self.optimizer or own, self.learning_rate
        if earlier is not None and name == own:
            rate = rate or earlier.learning_rate
        rate = rate or OPTIMIZERS[name].learning_rate
        return dataclasses.replace(self, optimizer=name, learning_rate=rate)

    def reading_as(self, earlier: "Settings") -> "Settings":
        """Takes over how a resumed run read its labels and, unless another is named, its text."""
        encoding, literal = self.encoding or earlier.encoding, earlier.labels_are_classes
        return dataclasses.replace(self, encoding=encoding, labels_are_classes=literal)

    def decisive(self) -> dict[str, Any]:
        """The settings that a resumed run must share with the original, by flag."""
        values = dataclasses.asdict(self)
        return {flag(k): v for k, v in values.items() if k not in _MAY_CHANGE_ON_RESUME}

    def _require(self, name: str, holds: bool, requirement: str) -> None:
        if not holds:
            raise TrainingError(f"{flag(name)} must be {requirement}, got {getattr(self, name)!r}")


@dataclasses.dataclass(frozen=True, kw_only=True)
class Cluster:
    """Several processes. Start each with the same flags but its own --process-id."""

    coordinator: str | None = _field(
        None, "HOST:PORT of process 0, which listens on that address alone"
    )
    num_processes: int = _field(1, "how many processes train together")
    process_id: int = _field(0, "this process's number, from 0")

    def __post_init__(self) -> None:
        if self.num_processes < 1:
            raise TrainingError(f"--num-processes must be at least 1, got {self.num_processes}")
        if not 0 <= self.process_id < self.num_processes:
            raise TrainingError(
                f"--process-id must be at least 0 and below --num-processes, got {self.process_id}"
            )
        if (self.coordinator is None) != (self.num_processes == 1):
            raise TrainingError("--coordinator and a --num-processes above 1 go together")


def flag(name: str) -> str:
    """The flag for a field."""
    return "--" + name.replace("_", "-")
