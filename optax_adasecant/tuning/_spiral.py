"""The two-armed spiral, a classic hard case for multilayer perceptrons."""

import numpy as np

from ._checks import check_count, check_positive


def make_spiral(
    points_per_arm: int = 100, *, noise: float = 0.0, random_state: int | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Points on the arms ±t·(cos 6πt, sin 6πt), 0.05 ≤ t ≤ 1, and their labels, 0 or 1.

    `noise` is the standard deviation of the Gaussian noise added to each coordinate.
    """
    check_count("points_per_arm", points_per_arm)
    check_positive("noise", noise, or_zero=True)
    t = np.linspace(0.05, 1, points_per_arm)
    arm = np.column_stack([t * np.cos(6 * np.pi * t), t * np.sin(6 * np.pi * t)])
    points = np.random.default_rng(random_state).normal(np.concatenate([arm, -arm]), noise)
    return points, np.repeat([0, 1], points_per_arm)
