"""Muon's orthogonalisation, on top of the elementwise direction."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import optax
from jax import Array
from optax import contrib

from optax_adasecant._src.blocks.batches import Batches
from optax_adasecant._src.blocks.layout import Layout, flags
from optax_adasecant._src.blocks.matrices import from_matrices, matrix_shape, to_matrices
from optax_adasecant._src.blocks.meshes import partitioned_freely
from optax_adasecant._src.blocks.numerics import ratio
from optax_adasecant._src.directions.elementwise import Elementwise, MomentsState
from optax_adasecant._src.directions.interface import Formula, Inputs, ready

SCALE = 0.8
MOMENTUM_WEIGHT = 0.2


@dataclasses.dataclass(frozen=True)
class Orthogonal(Elementwise):
    """A `Direction` whose singular values are even, in the matrices that `mask` picks."""

    mask: Any | Callable[[optax.Params], Any] = True

    def update(
        self, batches: Batches, state: MomentsState, inputs: Inputs
    ) -> tuple[list[Formula], MomentsState]:
        directions, state = super().update(batches, state, inputs)
        picked = self._picked(batches, inputs.params)
        for i, (own,) in enumerate(batches.deal(batches.spread(picked))):
            batch = batches.all[i]
            if any(picked[leaf] for leaf in batch.leaves):
                u = directions[i]()
                even, _ = partitioned_freely(functools.partial(_evened, batch.layout), u)
                directions[i] = ready(jnp.where(own != 0, even, u))
        return directions, state

    def momentum_weights(self, batches: Batches, params: Any) -> Array:
        plain = super().momentum_weights(batches, params)
        return jnp.where(batches.spread(self._picked(batches, params)), MOMENTUM_WEIGHT, plain)

    def _picked(self, batches: Batches, params: Any) -> list[bool]:
        matrices = {i for b in batches.all if min(matrix_shape(b.layout)) > 1 for i in b.leaves}
        wanted = flags(self.mask, params, "orthogonalize")
        return [i in matrices and bool(flag) for i, flag in enumerate(wanted)]


@functools.partial(jax.jit, static_argnums=0)
def _evened(layout: Layout, u: Array) -> tuple[Array, None]:
    """Evens out each block's singular values, and keeps its size, so that it fades as `u` does."""
    size = layout.mean_abs(u)
    # Muon divides by a norm, which has no derivative at 0; such a block's result is 0 anyway.
    unit = to_matrices(layout, jnp.where(size == 0, 1, ratio(u, size)))
    axes = contrib.MuonDimensionNumbers(unit.ndim - 2, unit.ndim - 1)
    muon = contrib.scale_by_muon(beta=0, nesterov=False, weight_dimension_numbers=axes)
    matrices: Any = muon.update(unit, muon.init(unit))[0]
    even = from_matrices(layout, matrices)
    return even * (SCALE * ratio(size, layout.mean_abs(even))), None
