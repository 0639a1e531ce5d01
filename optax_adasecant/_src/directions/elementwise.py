"""The direction of `block_adasecant`: brief momentum over a long-lived gradient size."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax.numpy as jnp
import optax
from jax import Array

from optax_adasecant._src.blocks import compact
from optax_adasecant._src.blocks.layout import Blocks, Layout, StackedAxes
from optax_adasecant._src.blocks.numerics import blend, growing_weight, root
from optax_adasecant._src.directions.orthogonal import orthogonalized

MOMENTUM_WEIGHT = 1 / 3
ORTHOGONAL_MOMENTUM_WEIGHT = 0.2
SQUARE_GROWTH = 6
# Gradients arrive normalised, so this is relative. Far smaller, and squares underflow first.
GUARD = 1e-12


class MomentsState(NamedTuple):
    steps: Array  # not `count`, so that `optax.tree.get(state, "count")` finds only one
    mean: optax.Updates  # m; with `low_memory`, m/√v in 8 bits
    mean_sq: optax.Updates  # v; with `low_memory`, in bfloat16


def scale_by_moments(
    orthogonalize: Any | Callable[[optax.Params], Any], low_memory: bool, stacked_axes: StackedAxes
) -> optax.GradientTransformation:
    """u = m/√v, orthogonalised in the matrices that `orthogonalize` picks."""

    def init(params: optax.Params) -> MomentsState:
        dtypes = (jnp.int8, jnp.bfloat16) if low_memory else (None, None)
        mean, mean_sq = (optax.tree.zeros_like(params, dtype) for dtype in dtypes)
        return MomentsState(jnp.zeros([], jnp.int32), mean, mean_sq)

    def update(updates: Any, state: Any, params: Any = None) -> tuple[Any, MomentsState]:
        blocks = Blocks.of(updates, stacked_axes)
        square_weight = growing_weight(state.steps.astype(blocks.dtype), SQUARE_GROWTH)

        def step(layout: Layout, grad: Array, mean: Array, mean_sq: Array, picked: bool) -> Any:
            matrix = picked and layout.is_matrix
            if low_memory:
                mean_sq = mean_sq.astype(grad.dtype)
                mean = compact.from_byte(mean, grad.dtype) * (root(mean_sq) + GUARD)
            mean = blend(mean, grad, ORTHOGONAL_MOMENTUM_WEIGHT if matrix else MOMENTUM_WEIGHT)
            mean_sq = blend(mean_sq, grad**2, square_weight.astype(grad.dtype))
            u = mean / (root(mean_sq) + GUARD)
            direction = orthogonalized(layout, u) if matrix else u
            if low_memory:
                mean = compact.to_byte(u, state.steps)
                mean_sq = compact.to_bfloat16(mean_sq, state.steps)
            return direction, mean, mean_sq

        columns = map(blocks.treedef.flatten_up_to, (updates, state.mean, state.mean_sq))
        rows = blocks.map(step, *columns, blocks.flags(orthogonalize, params))
        directions, mean, mean_sq = map(blocks.treedef.unflatten, zip(*rows, strict=True))
        return directions, MomentsState(
            jnp.asarray(optax.safe_increment(state.steps)), mean, mean_sq
        )

    return optax.GradientTransformation(init, update)
