"""What the step size asks of a direction."""

from typing import Any, NamedTuple, Protocol

import jax.numpy as jnp
from jax import Array
from jax.tree_util import Partial

from optax_adasecant._src.blocks.batches import Batches

Formula = Partial
"""An elementwise function with its arrays, called with no argument. Handed over in this form, a
direction can be worked out for a sample of its elements, and otherwise need never be stored."""


def ready(u: Array) -> Formula:
    """The `Formula` of an array that is already worked out."""
    return Formula(jnp.asarray, u)


class Inputs(NamedTuple):
    """What a direction is given at each update."""

    grads: list[Array]  # an array for each batch, with a mean magnitude near 1 in each block
    recalled: list[Array]  # likewise, of the tree that `recall` gave
    ages: Array  # for each block, how many past steps still bear on the present
    params: Any
    extra_args: dict[str, Any]


class Direction(Protocol):
    """Turns gradients into arrays of their sign, with elements near 0.4 where noise dominates."""

    def init(self, batches: Batches, params: Any) -> Any:
        """A fresh state."""
        ...

    def update(self, batches: Batches, state: Any, inputs: Inputs) -> tuple[list[Formula], Any]:
        """The direction of each batch, and the next state."""
        ...

    def recall(self, state: Any) -> Any:
        """A tree like the parameters that points where the last direction did, at any scale."""
        ...
