"""Optax optimizers that need no learning-rate search."""

from optax_adasecant._src.alias import block_adasecant, secant_step
from optax_adasecant._src.diagnostics import Diagnostics, diagnostics
from optax_adasecant._src.published.transform import (
    ScaleByAdasecantState,
    adasecant,
    scale_by_adasecant,
)
from optax_adasecant._src.step_size.transform import SecantStepState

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
