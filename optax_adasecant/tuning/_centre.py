"""The intensity-weighted centre of mass of the good points around the best one."""

import numpy as np

from ._space import SearchSpace


def best_index(points: np.ndarray, costs: np.ndarray, space: SearchSpace) -> int:
    """The point x* of lowest cost; ties go to the one nearest the origin."""
    tied = np.flatnonzero(costs == costs.min())
    offsets = np.where(space.is_choice, 0, points[tied] - space.origin)
    return int(tied[np.argmin(np.linalg.norm(offsets, axis=1))])


def select_group(
    points: np.ndarray,
    scores: np.ndarray,
    best: int,
    space: SearchSpace,
    *,
    radius: float,
    band: float,
) -> np.ndarray:
    """The indices i with ‖xᵢ − x*‖ < r, Sᵢ ≥ S* − ξ·|S*| and the same choices as x*."""
    offsets = points - points[best]
    # Rounding must not decide whether a grid point exactly r away is in the group.
    near = np.linalg.norm(offsets, axis=1) < radius * (1 - 1e-9)
    good = scores >= scores[best] - band * abs(scores[best])
    return np.flatnonzero(near & good & ~offsets[:, space.is_choice].any(axis=1))


def centre_of_mass(points: np.ndarray, scores: np.ndarray) -> np.ndarray | None:
    """Σ Sᵢ·xᵢ / Σ Sᵢ, with 1 + Sᵢ for weights if S* < 0; None if no weight is positive."""
    weights = np.maximum(scores if scores.max() >= 0 else 1 + scores, 0)
    return np.average(points, axis=0, weights=weights) if weights.any() else None
