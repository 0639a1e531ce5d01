"""Opens estimators that were pickled when the paper's method was a setting of the plain classes."""

import warnings
from typing import Any

PENALTY = ("complexity_weight", "complexity_exponent")


def upgraded(estimator: Any, state: dict[str, Any], plain: type, penalized: type) -> dict[str, Any]:
    """The state in today's form. An estimator that has a penalty is made a `penalized` one."""
    penalty = {name: state[name] for name in PENALTY if state.get(name) is not None}
    if penalty and type(estimator) is plain:
        estimator.__class__ = penalized
    if isinstance(estimator, penalized):
        return state | {name: getattr(penalized, name) for name in PENALTY} | penalty
    if penalty:
        warnings.warn(
            f"This {type(estimator).__name__} predicts as before, but a new fit would ignore its "
            f"penalty. Derive its class from {penalized.__name__}.",
            stacklevel=3,
        )
    return {name: value for name, value in state.items() if name not in PENALTY} | penalty
