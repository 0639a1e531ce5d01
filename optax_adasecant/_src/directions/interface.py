"""What the step size asks of a direction."""

from typing import Any, NamedTuple, Protocol

from jax import Array

from optax_adasecant._src.blocks.stacks import Blocks


class Inputs(NamedTuple):
    """What a direction is given at each update. A list has an array for each stack."""

    grads: list[Array]  # with a mean magnitude near 1 in each block
    last: list[Array]  # the tree that `recall` gave
    age: Array  # of each block: how many past steps still bear on the present
    params: Any


class Direction(Protocol):
    """Turns gradients into arrays of their sign."""

    reach: float = 0.6  # the usual size of their elements
    haste: float = 1.25  # more for a direction that magnifies a rare row's gradient less

    def init(self, blocks: Blocks, params: Any) -> Any: ...

    def update(
        self, blocks: Blocks, state: Any, inputs: Inputs, **extra_args: Any
    ) -> tuple[list[Array], Any]: ...

    def recall(self, state: Any) -> Any:
        """A tree like the parameters that points where the last direction did, at any scale."""
        return state.mean
