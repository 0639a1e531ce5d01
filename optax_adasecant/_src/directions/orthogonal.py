"""Muon's orthogonalisation, for a direction that is already on the right scale."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from optax import contrib

from optax_adasecant._src.blocks.layout import Layout, resharded
from optax_adasecant._src.blocks.numerics import ratio

SCALE = 0.8


def orthogonalized(layout: Layout, u: Array) -> Array:
    """Evens out each block's singular values, and keeps its size, so that it fades as `u` does."""
    size = layout.mean_abs(u)
    # Muon divides by a norm, which has no derivative at 0; such a block's result is 0 anyway.
    unit = jnp.where(size == 0, 1, ratio(u, size))
    axes = contrib.MuonDimensionNumbers(layout.inner[:-1], layout.inner[-1])
    muon = contrib.scale_by_muon(beta=0, nesterov=False, weight_dimension_numbers=axes)
    whole = resharded(unit, jax.sharding.PartitionSpec())
    even: Any = muon.update(whole, muon.init(whole))[0]
    even = resharded(even, jax.typeof(u).sharding.spec)
    return even * (SCALE * ratio(size, layout.mean_abs(even)))
