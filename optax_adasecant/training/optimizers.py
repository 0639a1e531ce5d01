"""The optimizers that the command offers."""

import functools
from collections.abc import Callable
from typing import Literal

import optax

from optax_adasecant import adasecant, block_adasecant

OptimizerName = Literal[
    "adasecant",
    "block_adasecant",
    "adadelta",
    "adagrad",
    "adam",
    "adamw",
    "lion",
    "momentum",
    "prodigy",
    "rmsprop",
    "sgd",
]

# Each with a customary learning rate, which nothing here has tuned.
_OPTIMIZERS: dict[OptimizerName, tuple[Callable[[float], optax.GradientTransformation], float]] = {
    "adasecant": (adasecant, 1.0),
    "block_adasecant": (block_adasecant, 1.0),
    "adadelta": (optax.adadelta, 1.0),
    "adagrad": (optax.adagrad, 1e-2),
    "adam": (optax.adam, 1e-3),
    "adamw": (optax.adamw, 1e-3),
    "lion": (optax.lion, 1e-4),
    "momentum": (functools.partial(optax.sgd, momentum=0.9), 1e-2),
    "prodigy": (optax.contrib.prodigy, 1.0),
    "rmsprop": (optax.rmsprop, 1e-3),
    "sgd": (optax.sgd, 1e-1),
}


def default_learning_rate(name: OptimizerName) -> float:
    return _OPTIMIZERS[name][1]


def make_optimizer(
    name: OptimizerName, learning_rate: float | None = None
) -> optax.GradientTransformation:
    make, default = _OPTIMIZERS[name]
    return make(default if learning_rate is None else learning_rate)
