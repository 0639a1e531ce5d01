"""Optax optimizers that need no learning-rate search."""

from optax_adasecant._adasecant import ScaleByAdasecantState, adasecant, scale_by_adasecant
from optax_adasecant._block_adasecant import block_adasecant

__all__ = ["ScaleByAdasecantState", "adasecant", "block_adasecant", "scale_by_adasecant"]
