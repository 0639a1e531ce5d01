"""Data as the readers hand it over: unscaled and unsplit, but not too large to hold."""

import codecs
import math
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from optax_adasecant.training.choices import SplitName
from optax_adasecant.training.errors import TrainingError, explained
from optax_adasecant.training.memory import check_memory

# Training holds the whole set in memory as float32, and this many values take 8 GiB.
MAX_VALUES = 2**31

SPLIT_SPELLINGS: dict[SplitName, tuple[str, ...]] = {
    "train": ("train", "training"),
    "valid": ("val", "valid", "validation", "dev"),
    "test": ("test", "testing"),
}


class Reading(NamedTuple):
    """What the user, or a trained network, tells the readers."""

    label_column: str | None = None
    ignore_columns: Sequence[str] = ()
    encodings: Sequence[str] = ("utf-8", "cp1252")
    """Of text with no byte-order mark: the first in which it is valid."""
    literal: bool = False
    """Whether each label is a class as it is written, even `N/A`, `Total` or a folder `eval`."""
    columns: Sequence[str] = ()
    shape: Sequence[int] | None = None
    classes: Sequence[Any] = ()
    resuming: bool = False
    """A resumed run checks its rows by their digest, so other files are no cause to refuse it."""

    def in_encoding(self, name: str | None) -> "Reading":
        with explained("--encoding", LookupError):
            return self if name is None else self._replace(encodings=[codecs.lookup(name).name])


class RawSplit(NamedTuple):
    """Rows in any shape and dtype, and what to call them in an error."""

    inputs: Any
    """A NumPy array, or an Arrow table if the columns have names."""
    labels: Any
    """Likewise, masked or null where a row has no label. None if no row has one."""
    source: str
    files: list[str] | None = None
    """The file that each row came from."""


class RawData(NamedTuple):
    """The splits that a source provides. Training holds out from `train` those that it lacks."""

    train: RawSplit | None = None
    valid: RawSplit | None = None
    test: RawSplit | None = None
    labels_are_classes: bool = False
    """Whether the source says so, as it does by giving each a folder."""

    def splits(self) -> dict[str, RawSplit]:
        return {name: getattr(self, name) for name in SPLIT_SPELLINGS if getattr(self, name)}


def find_splits(names: Iterable[str]) -> dict[SplitName, str]:
    """Which of these names, of folders for example, stands for which split."""
    by_spelling = {name.lower(): name for name in names}
    return {
        split: by_spelling[spelling]
        for split, spellings in SPLIT_SPELLINGS.items()
        for spelling in reversed(spellings)
        if spelling in by_spelling
    }


def check_size(shape: Sequence[int], source: object, itemsize: int, held: int = 0) -> int:
    """Refuses an array from its declared shape, before any of it is read.

    Returns the bytes that it will take together with those already `held`.
    """
    if min(shape, default=1) < 1:
        raise TrainingError(f"{source} has shape {tuple(shape)}, so no values")
    if math.prod(shape) > MAX_VALUES:
        raise TrainingError(
            f"{source} claims {' × '.join(map(str, shape))} values, "
            f"more than the limit of {MAX_VALUES:,}"
        )
    # As read and as split, and in float32 on the host and on the device.
    held += math.prod(shape) * (2 * itemsize + 8)
    check_memory(held, source, "use fewer rows")
    return held
