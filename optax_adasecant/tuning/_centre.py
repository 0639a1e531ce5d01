"""The intensity-weighted centre of mass of the good points around the best one."""

import numpy as np


def best_index(points: np.ndarray, costs: np.ndarray, origin: np.ndarray) -> int:
    """The point x* of lowest cost; ties go to the one nearest the origin."""
    tied = np.flatnonzero(costs == costs.min())
    return int(tied[np.argmin(np.linalg.norm(points[tied] - origin, axis=1))])


def select_group(
    points: np.ndarray, scores: np.ndarray, best: int, radius: float, band: float
) -> np.ndarray:
    """The indices i with ‖xᵢ − x*‖ < r and Sᵢ ≥ S* − ξ·|S*|."""
    # Rounding must not decide whether a grid point exactly r away is in the group.
    near = np.linalg.norm(points - points[best], axis=1) < radius * (1 - 1e-9)
    good = scores >= scores[best] - band * abs(scores[best])
    return np.flatnonzero(near & good)


def centre_of_mass(points: np.ndarray, scores: np.ndarray) -> np.ndarray | None:
    """Σ Sᵢ·xᵢ / Σ Sᵢ, with 1 + Sᵢ for weights if S* < 0; None if no weight is positive."""
    weights = np.maximum(scores if scores.max() >= 0 else 1 + scores, 0)
    return np.average(points, axis=0, weights=weights) if weights.any() else None
