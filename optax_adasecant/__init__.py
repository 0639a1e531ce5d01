"""Optax optimizers that need no learning-rate search."""

from optax_adasecant._adasecant import ScaleByAdasecantState, adasecant, scale_by_adasecant
from optax_adasecant._any_direction import secant_step
from optax_adasecant._block_adasecant import block_adasecant
from optax_adasecant._diagnostics import Diagnostics, diagnostics
from optax_adasecant._secant_step import SecantStepState

__all__ = [
    "Diagnostics",
    "ScaleByAdasecantState",
    "SecantStepState",
    "adasecant",
    "block_adasecant",
    "diagnostics",
    "scale_by_adasecant",
    "secant_step",
]
