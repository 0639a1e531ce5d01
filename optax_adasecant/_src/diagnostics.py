"""What the optimizers are doing, read from their state."""

from typing import Any, NamedTuple

import jax
import optax
from jax import Array

from optax_adasecant._src.blocks.batches import Batches
from optax_adasecant._src.blocks.layout import Blocks, StackedAxes
from optax_adasecant._src.published.diagnostics import block_means
from optax_adasecant._src.published.transform import ScaleByAdasecantState
from optax_adasecant._src.step_size import rule as secant
from optax_adasecant._src.step_size.transform import SecantStepState


class Diagnostics(NamedTuple):
    """Each field is a tree like the parameters, with one number for each block."""

    step_size: Any  # what multiplies the direction, before `learning_rate`
    gamma: Any  # the weight of the past beside the present gradient
    tau: Any  # the memory's length in steps


def diagnostics(state: optax.OptState, *, stacked_axes: StackedAxes = None) -> Diagnostics:
    """Reads each block's step size, γ and τ. Works under `jit`.

    Args:
        state: The state of one of this library's optimizers, or of any chain or wrapper around one.
        stacked_axes: As given to the optimizer. A stacked array then gets a number for each layer.

    Example:
        >>> optimizer = optax.chain(optax.clip_by_global_norm(1.0), block_adasecant())
        >>> params = {"w": jnp.ones(3)}
        >>> _, state = optimizer.update(params, optimizer.init(params), params)
        >>> diagnostics(state).step_size["w"].shape
        ()
    """
    found = [node for node in jax.tree.leaves(state, is_leaf=_is_ours) if _is_ours(node)]
    if len(found) != 1:
        raise ValueError(
            f"state must hold exactly one optimizer of optax_adasecant, found {len(found)}; "
            "from a partition, pass state.inner_states[label]"
        )
    (own,) = found
    like = own.anchor if isinstance(own, SecantStepState) else own.statistics.tau
    batches = Batches.of(Blocks.of(like, stacked_axes), like)
    read: Any = _of_secant_step if isinstance(own, SecantStepState) else block_means

    def tree(values: list[Array]) -> Any:
        return batches.split(batches.map(lambda b, x: x.reshape(b.stack_shape), values), like)

    return Diagnostics(*map(tree, read(batches, own)))


def _is_ours(node: Any) -> bool:
    return isinstance(node, SecantStepState | ScaleByAdasecantState)


def _of_secant_step(batches: Batches, state: SecantStepState) -> list[list[Array]]:
    memory, wanted = state.blocks, batches.zeros().shape
    if memory.age.shape != wanted:
        raise ValueError(
            f"state has blocks of shape {memory.age.shape}, not {wanted}: pass the "
            "optimizer's stacked_axes, and use jax.vmap on the state of an ensemble"
        )
    hands = batches.deal(
        memory.step_size, secant.extrapolation(memory), secant.chord_length(memory.age)
    )
    return [[hand[field] for hand in hands] for field in range(3)]
