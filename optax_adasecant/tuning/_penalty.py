"""The complexity penalty ("extrinsic regularization")."""

from ._checks import check_positive

# The skill from which a model earns its whole discount for sparsity, as in the published cost.
FULL_DISCOUNT_SKILL = 0.8


def penalized_cost(
    error: float,
    complexity: float,
    *,
    skill: float = 1.0,
    weight: float = 1.0,
    exponent: float = 0.5,
) -> float:
    """The cost J = E + λ·complexity^Γ, guarded against models that are simple but useless.

    A constant predictor is the simplest model of all, so the published cost prefers it on noisy
    regressions and rare classes. Here the discount 1 − complexity^Γ shrinks linearly to nothing as
    skill falls from 0.8 to 0. A constant therefore pays the whole of λ, and loses to every model
    of lower error.

    Args:
        error: The validation error E.
        complexity: From 0 to 1; for an SVM, the share of rows that are support vectors.
        skill: 0 for a constant predictor and 1 for a perfect one, like R². The default gives the
            published cost.
        weight: λ; 0 leaves the error alone.
        exponent: Γ.
    """
    check_positive("weight", weight, or_zero=True)
    check_positive("exponent", exponent)
    if not 0 <= complexity <= 1:
        raise ValueError(f"complexity must be between 0 and 1, got {complexity!r}.")
    earned = min(max(skill / FULL_DISCOUNT_SKILL, 0.0), 1.0)
    return error + weight * (earned * complexity**exponent + (1 - earned))
