"""Builds the network of a run."""

from typing import Any

from flax import nnx

from optax_adasecant.maxout import MaxoutNetwork
from optax_adasecant.training.errors import TrainingError

MAX_WEIGHTS = 10**9


def make_network(
    features: int, classes: int, *, depth: int, units: int, pieces: int, seed: int, **options: Any
) -> MaxoutNetwork:
    """Refuses a network past the limit. `options` are those of `MaxoutNetwork`."""
    weights = units * (pieces * (features + (depth - 1) * units) + classes)
    if weights > MAX_WEIGHTS:
        raise TrainingError(
            f"--depth, --units and --pieces give {weights:,} weights on this data, "
            f"more than the limit of {MAX_WEIGHTS:,}"
        )
    return MaxoutNetwork(
        features, classes, depth=depth, units=units, pieces=pieces, rngs=nnx.Rngs(seed), **options
    )
