"""The names that flags may take, apart from the slow imports of the modules that act on them."""

from typing import Literal

CheckpointName = Literal["latest", "best"]
Layout = Literal["single", "data-parallel", "fully-sharded"]
ScalingRule = Literal["auto", "range", "robust", "standard", "none"]
SplitName = Literal["train", "valid", "test"]
