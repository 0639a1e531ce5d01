"""The names that flags may take, apart from the slow imports of the modules that act on them."""

from typing import Literal

CheckpointName = Literal["latest", "best"]
Layout = Literal["single", "data-parallel", "fully-sharded"]
ScalingRule = Literal["auto", "range", "robust", "standard", "none"]
SplitName = Literal["train", "valid", "test"]
Task = Literal["classification", "regression"]

# What `--column-types` takes, and the kind and style of cells that each stands for.
COLUMN_TYPES: dict[str, tuple[Literal["number", "date", "category"], str | None]] = {
    "number": ("number", None),
    "decimal-point": ("number", "."),
    "decimal-comma": ("number", ","),
    "date": ("date", None),
    "day-first": ("date", "day-first"),
    "month-first": ("date", "month-first"),
    "category": ("category", None),
}
