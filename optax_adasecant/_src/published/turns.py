"""Makes large leaves take turns on a CPU, so that they share the cache and the temporaries.

XLA would start on every leaf at once, and hold three arrays of temporaries for each. Training
four layers of 1,024² at batch 32, a whole step then takes 1.7 times as long.
"""

import functools
import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from optax_adasecant._src.blocks.meshes import mesh_of
from optax_adasecant._src.blocks.stacks import STACK_BELOW, Blocks, is_list
from optax_adasecant._src.published.block import Inputs, Step
from optax_adasecant._src.published.rule import Statistics


@functools.partial(jax.jit, static_argnums=(0, 1))
def in_turns(blocks: Blocks, step: Step, inputs: Inputs, statistics: Statistics) -> Any:
    """The same values as `blocks.map(step, inputs, statistics)`."""
    results, sizes = [], inputs.running_rms
    for i, stack in enumerate(blocks.stacks):

        def own(x: Any, i: int = i, dtype: Any = stack.dtype) -> Any:
            return x[i : i + 1] if is_list(x) else x.astype(dtype)

        arguments = jax.tree.map(own, (inputs, statistics), is_leaf=is_list)
        steps, size, new = Blocks(blocks.treedef, (stack,)).map(step, *arguments)
        results.append((steps, new))
        if sizes is not None:
            sizes = sizes.at[np.array(stack.places, int)].set(size.astype(sizes.dtype))
        if math.prod(stack.layout.shape) >= STACK_BELOW and mesh_of(steps) is None:
            (last,) = new.mean_alpha_delta
            one = jax.lax.platform_dependent(last[(0,) * last.ndim], cpu=_after, default=_at_once)
            inputs = inputs._replace(one=one)
    steps, new = jax.tree.map(lambda *xs: [x for (x,) in xs], *results, is_leaf=is_list)
    return steps, sizes, new


def _after(x: Array) -> Array:
    """1, once `x` is stored. Without the `cond`, XLA would work `x` out a second time."""
    stored = jax.lax.cond(jax.lax.optimization_barrier(jnp.array(True)), lambda: x, lambda: -x)
    return jnp.where(stored < -jnp.inf, 0, _at_once(x))


def _at_once(x: Array) -> Array:
    return jnp.ones_like(x)
