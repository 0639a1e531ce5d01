"""What the optimizers are doing, read from their state."""

from typing import Any, NamedTuple

import jax
import optax

from optax_adasecant._src.blocks.layout import PerLeaf
from optax_adasecant._src.blocks.stacks import Blocks
from optax_adasecant._src.published.diagnostics import block_means
from optax_adasecant._src.published.transform import ScaleByAdasecantState
from optax_adasecant._src.step_size.rule import chord_length, extrapolation, step_size
from optax_adasecant._src.step_size.transform import SecantStepState


class Diagnostics(NamedTuple):
    """Each field is a tree like the parameters, with one number for each block."""

    step_size: Any  # what multiplies the direction, before `learning_rate`
    gamma: Any  # the weight of the past beside the present gradient
    tau: Any  # the memory's length in steps


def diagnostics(state: optax.OptState, *, stacked_axes: PerLeaf = None) -> Diagnostics:
    """Reads each block's step size, γ and τ. Works under `jit`.

    Args:
        state: The state of one of this library's optimizers, or of any chain or wrapper around one.
        stacked_axes: As given to the optimizer. A stacked array then gets a number for each layer.

    Example:
        >>> optimizer = optax.chain(optax.clip_by_global_norm(1.0), block_adasecant())
        >>> diagnostics(optimizer.init({"w": jnp.ones(3)})).step_size["w"].shape
        ()
    """
    found = [node for node in jax.tree.leaves(state, is_leaf=_is_ours) if _is_ours(node)]
    if len(found) != 1:
        raise ValueError(
            f"state must hold exactly one optimizer of optax_adasecant, found {len(found)}; "
            "from a partition, pass state.inner_states[label]"
        )
    (own,) = found
    if isinstance(own, ScaleByAdasecantState):
        blocks = Blocks.of(own.statistics.tau, stacked_axes)
        return Diagnostics(*map(blocks.numbers, block_means(blocks, own)))
    blocks, memory = Blocks.of(own.chord, stacked_axes), own.blocks
    if memory.age.shape != blocks.zeros().shape:
        raise ValueError(
            f"state has blocks of shape {memory.age.shape}, not {blocks.zeros().shape}: pass the "
            "optimizer's stacked_axes, and use jax.vmap on the state of an ensemble"
        )
    vectors = step_size(memory), extrapolation(memory), chord_length(memory.age)
    return Diagnostics(*map(blocks.numbers, vectors))


def _is_ours(node: Any) -> bool:
    return isinstance(node, SecantStepState | ScaleByAdasecantState)
