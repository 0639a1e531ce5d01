"""Holds out the splits that a source lacks, and checks that those it has belong together."""

import logging

import numpy as np
import pandas as pd

from optax_adasecant.training.data.extent import peaks
from optax_adasecant.training.data.raw import RawSplit
from optax_adasecant.training.data.scaling import sample
from optax_adasecant.training.errors import TrainingError, listed

_logger = logging.getLogger(__name__)

# One row in six is held out: 10,000 of MNIST's 60,000, as in the paper.
_HOLD_OUT_ONE_IN = 6
# The share of held-out rows that may be of the wrong class for them still to be representative.
_MAX_CLASS_IMBALANCE = 0.05
# Splits whose typical rows differ in size by this factor were not scaled alike (255 and 1, say).
_MAX_SIZE_RATIO = 50
# A split that should have this many rows of a class, and has none, did not lose them by chance.
_SURELY_PRESENT = 8


def completed(
    train: RawSplit, valid: RawSplit | None = None, test: RawSplit | None = None
) -> tuple[RawSplit, RawSplit, RawSplit]:
    """Holds out from `train` the splits that are missing."""
    train, test = (train, test) if test else _hold_out(train)
    train, valid = (train, valid) if valid else _hold_out(train)
    return train, valid, test


def _hold_out(split: RawSplit) -> list[RawSplit]:
    """Splits off the last sixth or, if that is unlike the rest, every sixth row of each class."""
    strata, rows = split.labels, len(split.labels)
    if strata.dtype.kind == "f":  # Targets of a similar size stand in for a class.
        count = min(10, max(1, rows // (2 * _HOLD_OUT_ONE_IN)))
        strata = np.searchsorted(np.sort(strata), strata) * count // rows
    _, labels = np.unique(strata, return_inverse=True)
    held = np.arange(rows) >= rows - max(1, rows // _HOLD_OUT_ONE_IN)
    if not _is_representative(labels, held):
        classes = pd.Series(labels).groupby(labels)
        is_sixth = classes.cumcount(ascending=False) % _HOLD_OUT_ONE_IN == 0
        held = is_sixth.to_numpy() & (np.bincount(labels)[labels] > 1)
    if not held.any():
        raise TrainingError(f"{split.source}: too few rows to hold any out; no two share a class")
    return [RawSplit(split.inputs[at], split.labels[at], split.source) for at in (~held, held)]


def check_same_scale(train: RawSplit, other: RawSplit) -> None:
    """Refuses a split that was divided by 255, for example, when the training rows were not."""
    ours, theirs = (np.median(peaks(sample(s.inputs))) for s in (train, other))
    if 0 < min(ours, theirs) * _MAX_SIZE_RATIO < max(ours, theirs):
        raise TrainingError(
            f"{other.source}: rows reach about {theirs:.3g}, but training rows {ours:.3g}; "
            "scale the splits alike"
        )


def check_same_labels(train: RawSplit, other: RawSplit, widths: tuple[int, int]) -> None:
    """Refuses a split whose labels start from 1 and not 0, or are spelt otherwise."""
    fault = f"{train.source}, and {other.source}, encode their labels differently"
    # One-hot columns have no names, so only their number shows that a class is missing.
    if 0 < min(widths) < max(widths):
        raise TrainingError(f"{fault}: {widths[0]} one-hot columns and {widths[1]}")
    if train.labels.dtype.kind != other.labels.dtype.kind:
        raise TrainingError(f"{fault}: text in one split and numbers in the other")
    known, counts = np.unique(train.labels, return_counts=True)
    met = np.unique(other.labels)
    if len(unseen := np.setdiff1d(met, known)):
        expected = counts[~np.isin(known, met)] / counts.sum() * len(other.labels)
        is_shifted = known.dtype.kind == "i" and np.array_equal(met - met[0], known - known[0])
        is_mostly_new = np.isin(other.labels, unseen).mean() > 0.5
        if is_shifted or is_mostly_new or (expected >= _SURELY_PRESENT).any():
            raise TrainingError(f"{fault}: {listed(known.tolist())} against {listed(met.tolist())}")
        _logger.warning("%s: no training row has label %s", other.source, unseen[:5].tolist())


def _is_representative(labels: np.ndarray, held: np.ndarray) -> bool:
    counts = np.bincount(labels)
    held_counts = np.bincount(labels[held], minlength=len(counts))
    imbalance = np.abs(held_counts / held.sum() - counts / len(labels)).sum() / 2
    # A rare class, all at one end of a sorted file, hardly moves the overall imbalance.
    each_class_is_split = (2 * held_counts <= counts) & ((held_counts > 0) | (counts == 1))
    return bool(imbalance <= _MAX_CLASS_IMBALANCE and each_class_is_split.all())
