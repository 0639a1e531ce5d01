"""How often `block_adasecant`'s step size is set by one of its bounds and not by the chord."""

from typing import Any

import jax.numpy as jnp
from jax import Array

from optax_adasecant import SecantStepState
from optax_adasecant._src.blocks.layout import Blocks, Layout
from optax_adasecant._src.step_size.rule import bounds, typical_size


def shares(state: SecantStepState, params: Any) -> dict[str, Array]:
    """The share of blocks at the cap, within 10% of the ceiling, and at the floor below that."""
    blocks, step_size = Blocks.of(params), state.blocks.step_size
    size = blocks.pack(blocks.map(Layout.rms, blocks.leaves(params)))
    limits = bounds(state.blocks, size, typical_size(blocks.sizes()))
    cap = step_size > 0.99 * limits.cap
    ceiling = ~cap & (jnp.abs(step_size / limits.ceiling - 1) < 0.1)
    floor = ~cap & ~ceiling & (step_size < 1.01 * limits.floor)
    return {"cap": cap.mean(), "ceiling": ceiling.mean(), "floor": floor.mean()}
