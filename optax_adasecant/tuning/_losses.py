"""The default cost of an SVM, and how to tell whether two costs differ."""

from collections.abc import Iterable

import numpy as np
from scipy.special import expit

from ._result import Evaluation

# However noisy the cost, no more of it than this is given up for fewer support vectors.
MOST_GIVEN_UP = 0.001
_SLOPES = np.geomspace(0.25, 32, 22)


def pairwise_outcomes(
    decisions: np.ndarray, classes: np.ndarray, y: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The votes' winner and the margin of each row, from an `SVC`'s one-against-one decisions.

    A row's margin is the least by which its own class beats another; −1 for a class not fitted.
    """
    first, second = (classes[side] for side in np.triu_indices(len(classes), 1))
    # scikit-learn turns the sign around when there are only two classes.
    decisions = -decisions[:, None] if len(classes) == 2 else decisions
    winners = np.where(decisions > 0, first, second)
    votes = np.column_stack([(winners == label).sum(axis=1) for label in classes])
    own = np.where(y[:, None] == second, -decisions, np.inf)
    margins = np.where(y[:, None] == first, decisions, own).min(axis=1)
    return classes[votes.argmax(axis=1)], np.where(np.isinf(margins), -1, margins)


def brier_losses(margins: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """(1 − p)² for each row, where p = sigmoid(a·margin) at the slope a of least mean loss.

    Unlike a count of errors, this changes smoothly with C and γ, so that a few rows near the
    boundary do not decide the search. Fitting the slope keeps it from favouring large margins.
    """
    scaled = margins / (np.sqrt(np.average(margins**2, weights=weights)) or 1)
    losses = expit(-np.outer(_SLOPES, scaled)) ** 2
    return losses[np.argmin(losses @ weights)]


def mean_and_standard_error(losses: np.ndarray, weights: np.ndarray) -> tuple[float, float]:
    shares = weights / weights.sum()
    mean = shares @ losses
    return float(mean), float(np.linalg.norm(shares * (losses - mean)))


def tolerance(evaluation: Evaluation) -> float:
    """How much higher a cost may be and still count as equal to this one."""
    return min(evaluation.details["standard_error"], MOST_GIVEN_UP)


def sparsest(evaluations: Iterable[Evaluation]) -> Evaluation:
    """The point with the fewest support vectors, of those whose cost equals the lowest.

    One that is slow to fit comes last: a huge C saves a few vectors, and stalls on more rows.
    """
    complete = [each for each in evaluations if is_complete(each)]
    best = min(complete, key=lambda each: each.cost)
    equals = [each for each in complete if each.cost <= best.cost + tolerance(best)]
    return min(
        equals, key=lambda each: (each.details["slow"], each.details["n_support"], each.cost)
    )


def is_complete(evaluation: Evaluation) -> bool:
    """Whether a point was measured on every fold."""
    return bool(np.isfinite(evaluation.cost)) and not evaluation.details.get("dropped")
