"""The optimizers that the command offers. They are named, not imported, so `--help` is quick."""

import pkgutil
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    import optax


class _Recipe(NamedTuple):
    factory: str
    learning_rate: float
    """Customary, and not tuned."""
    options: dict[str, Any] | None = None


OPTIMIZERS = {
    "adasecant": _Recipe("optax_adasecant:adasecant", 1.0),
    "block_adasecant": _Recipe("optax_adasecant:block_adasecant", 1.0),
    "matrix_adasecant": _Recipe("optax_adasecant:matrix_adasecant", 1.0),
    "adadelta": _Recipe("optax:adadelta", 1.0),
    "adagrad": _Recipe("optax:adagrad", 1e-2),
    "adam": _Recipe("optax:adam", 1e-3),
    "adamw": _Recipe("optax:adamw", 1e-3),
    "lion": _Recipe("optax:lion", 1e-4),
    "momentum": _Recipe("optax:sgd", 1e-2, {"momentum": 0.9}),
    "prodigy": _Recipe("optax:contrib.prodigy", 1.0),
    "rmsprop": _Recipe("optax:rmsprop", 1e-3),
    "sgd": _Recipe("optax:sgd", 1e-1),
}
# Of ours, the soonest to reach a good validation error: see docs/results/training.md.
DEFAULT_OPTIMIZER = "block_adasecant"


def make_optimizer(name: str, learning_rate: float | None = None) -> "optax.GradientTransformation":
    factory, customary, options = OPTIMIZERS[name]
    return pkgutil.resolve_name(factory)(learning_rate or customary, **options or {})
