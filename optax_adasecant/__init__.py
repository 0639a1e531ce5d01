"""Optax optimizers that need no learning-rate search."""

import importlib
from typing import TYPE_CHECKING

__all__ = [
    "Diagnostics",
    "ScaleByAdasecantState",
    "SecantStepState",
    "adasecant",
    "block_adasecant",
    "diagnostics",
    "matrix_adasecant",
    "scale_by_adasecant",
    "secant_step",
    "upgrade_state",
]

if TYPE_CHECKING:
    from optax_adasecant._src.alias import block_adasecant, matrix_adasecant, secant_step
    from optax_adasecant._src.diagnostics import Diagnostics, diagnostics
    from optax_adasecant._src.published.transform import (
        ScaleByAdasecantState,
        adasecant,
        scale_by_adasecant,
    )
    from optax_adasecant._src.step_size.transform import SecantStepState
    from optax_adasecant._src.upgrade import upgrade_state
else:

    def __getattr__(name: str) -> object:
        """Imports on first use, so that the tuner and the commands' --help do not wait for JAX."""
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        parts = "alias", "diagnostics", "published.transform", "upgrade"
        modules = (importlib.import_module(f"{__name__}._src.{part}") for part in parts)
        return next(getattr(module, name) for module in modules if hasattr(module, name))

    def __dir__() -> list[str]:
        return __all__
