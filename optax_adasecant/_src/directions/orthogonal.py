"""Muon's orthogonalisation, on top of the elementwise direction."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from optax import contrib

from optax_adasecant._src.blocks.layout import PerLeaf, per_leaf
from optax_adasecant._src.blocks.numerics import mean, ratio
from optax_adasecant._src.blocks.stacks import Blocks
from optax_adasecant._src.directions.elementwise import Elementwise
from optax_adasecant._src.directions.interface import Inputs


def evened(m: Array, picked: Array) -> Array:
    """Evens out a matrix's singular values. It keeps its zeros, and so much size as to fade."""
    size, axes = mean(jnp.abs(m)), contrib.MuonDimensionNumbers()
    muon = contrib.scale_by_muon(beta=0, nesterov=False, weight_dimension_numbers=axes)
    # Muon divides by a norm, which has no derivative at 0.
    even: Any = muon.update(jnp.where(size == 0, 1, ratio(m, size)), muon.init(m))[0]
    return jnp.where(picked & (m != 0), even * (0.8 * ratio(size, mean(jnp.abs(even)))), m)


_evened_stack = jax.jit(jnp.vectorize(evened, signature="(m,n),()->(m,n)"))


@dataclasses.dataclass(frozen=True)
class Orthogonal(Elementwise):
    mask: PerLeaf

    def update(self, blocks: Blocks, state: Any, inputs: Inputs, **_: Any) -> Any:
        means, state = super().update(blocks, state, inputs)
        flags = per_leaf(self.mask, inputs.params, "orthogonalize")
        picked = blocks.spread(flags)
        for i, (stack, m) in enumerate(zip(blocks.stacks, blocks.matrices(means), strict=True)):
            if min(m.shape[-2:]) > 1 and any(flags[leaf] for leaf in stack.leaves):
                means[i] = _evened_stack(
                    m, picked[jnp.array(stack.places)].reshape(stack.axis)
                ).reshape(means[i].shape)
        return means, state
