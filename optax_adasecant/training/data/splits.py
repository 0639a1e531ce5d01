"""Holds out the splits that a source lacks, and checks that those it has belong together."""

import logging

import numpy as np

from optax_adasecant.training.data.extent import peaks
from optax_adasecant.training.data.raw import RawSplit, sample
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


def hold_out(split: RawSplit) -> tuple[RawSplit, RawSplit]:
    """Splits off the last sixth or, if that is unlike the rest, a sixth of each class."""
    _, labels = np.unique(split.labels, return_inverse=True)
    rows = len(labels)
    held = np.arange(rows) >= rows - max(1, rows // _HOLD_OUT_ONE_IN)
    if not _is_representative(labels, held):
        held = _stratified_sample(labels)
    if not held.any():
        raise TrainingError(f"{split.source}: too few rows to hold any out; no class has two")
    return (
        RawSplit(split.inputs[~held], split.labels[~held], split.source),
        RawSplit(split.inputs[held], split.labels[held], split.source),
    )


def check_same_scale(train: RawSplit, other: RawSplit) -> None:
    """Refuses a split that was divided by 255, for example, when the training rows were not."""
    ours, theirs = (np.median(peaks(s.inputs[sample(len(s.inputs))])) for s in (train, other))
    if 0 < min(ours, theirs) * _MAX_SIZE_RATIO < max(ours, theirs):
        raise TrainingError(
            f"{other.source}: rows reach about {theirs:.3g}, but training rows {ours:.3g}; "
            "scale the splits alike"
        )


def check_same_labels(train: RawSplit, other: RawSplit) -> None:
    """Refuses a split whose labels start from 1 and not 0, are spelt otherwise, or are swapped."""
    if train.labels.dtype.kind != other.labels.dtype.kind:
        raise labelled_differently(train, other, "text in one split and numbers in the other")
    known, counts = np.unique(train.labels, return_counts=True)
    met = np.unique(other.labels)
    if len(unseen := np.setdiff1d(met, known)):
        absent = ~np.isin(known, met)
        expected = counts[absent] / counts.sum() * len(other.labels)
        is_shifted = known.dtype.kind == "i" and np.array_equal(met - met[0], known - known[0])
        is_mostly_new = np.isin(other.labels, unseen).mean() > 0.5
        if is_shifted or is_mostly_new or (expected >= _SURELY_PRESENT).any():
            ours, theirs = listed(known.tolist()), listed(met.tolist())
            raise labelled_differently(train, other, f"{ours} against {theirs}")
        _logger.warning("%s: no training row has label %s", other.source, unseen[:5].tolist())
    if swaps := _swapped_classes(train, other):
        label, lookalike = swaps[0]
        cause = f"rows labelled {label!r} in the second look like those labelled {lookalike!r}"
        raise labelled_differently(train, other, cause + " in the first")


def labelled_differently(train: RawSplit, other: RawSplit, cause: str) -> TrainingError:
    return TrainingError(
        f"{train.source}, and {other.source}, encode their labels differently: {cause}"
    )


def _swapped_classes(train: RawSplit, other: RawSplit) -> list[tuple[object, object]]:
    """Finds classes that were numbered anew in each split, if their means tell them apart."""
    fitting, trial = np.array_split(sample(len(train.labels)), 2)
    classes, members = np.unique(train.labels[fitting], return_inverse=True)
    rows = train.inputs[fitting].astype(np.float64)
    centre, spread = rows.mean(axis=0), rows.std(axis=0)
    # The floor keeps a feature that is nearly always blank from deciding alone.
    spread = np.where(spread > 0, np.maximum(spread, np.ptp(rows, axis=0) / 8), np.inf)
    means = np.array([rows[members == at].mean(axis=0) for at in range(len(classes))])
    means = (means - centre) / spread

    def confusion(split: RawSplit, chosen: np.ndarray) -> np.ndarray:
        chosen = chosen[np.isin(split.labels[chosen], classes)]
        scores = (split.inputs[chosen] - centre) / spread @ means.T - np.square(means).sum(1) / 2
        counts = np.zeros((len(classes), len(classes)))
        np.add.at(counts, (np.searchsorted(classes, split.labels[chosen]), scores.argmax(1)), 1)
        return counts

    ours, theirs = confusion(train, trial), confusion(other, sample(len(other.labels)))
    sizes, lookalikes = theirs.sum(axis=1), theirs.argmax(axis=1)
    is_recognised = ours.diagonal() > 0.6 * ours.sum(axis=1)
    has_moved = (theirs.diagonal() <= 0.2 * sizes) & (theirs.max(axis=1) > 0.6 * sizes)
    moved = np.flatnonzero(has_moved & (sizes >= 8) & is_recognised & is_recognised[lookalikes])
    # Rows from another population drift to one class. Renumbered ones take each other's places.
    swapped = moved[np.isin(lookalikes[moved], moved) & np.isin(moved, lookalikes[moved])]
    if len(swapped) < 2 or sizes[swapped].sum() < 20:
        return []
    return list(zip(classes[swapped].tolist(), classes[lookalikes[swapped]].tolist(), strict=True))


def _is_representative(labels: np.ndarray, held: np.ndarray) -> bool:
    counts = np.bincount(labels)
    held_counts = np.bincount(labels[held], minlength=len(counts))
    imbalance = np.abs(held_counts / held.sum() - counts / len(labels)).sum() / 2
    # A rare class, all at one end of a sorted file, hardly moves the overall imbalance.
    each_class_is_split = (2 * held_counts <= counts) & ((held_counts > 0) | (counts == 1))
    return bool(imbalance <= _MAX_CLASS_IMBALANCE and each_class_is_split.all())


def _stratified_sample(labels: np.ndarray) -> np.ndarray:
    """Marks evenly spaced rows of each class, but never a class's only row."""
    held = np.zeros(len(labels), bool)
    for rows in np.split(np.argsort(labels, kind="stable"), np.cumsum(np.bincount(labels))[:-1]):
        if len(rows) > 1:
            held[rows[::-_HOLD_OUT_ONE_IN]] = True
    return held
