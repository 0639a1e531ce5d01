"""What the optimizers need to know of the devices that the parameters lie on."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.sharding import PartitionSpec

from optax_adasecant._src.blocks.layout import resharded


def mesh_of(tree: Any) -> Any:
    """The mesh of several devices over which the compiler places a tree's arrays, or None."""
    meshes = (jax.typeof(x).sharding.mesh for x in jax.tree.leaves(tree))
    return next((m for m in meshes if not m.empty and m.size > 1 and not m.manual_axes), None)


def require_whole(params: Any) -> None:
    """Refuses the shards that `shard_map` deals out, as a block's sums would cover only one."""
    for x in jax.tree.leaves(params):
        if jax.typeof(x).sharding.mesh.manual_axes and _varies(x):
            raise ValueError(
                "params differ between the devices of a shard_map, but a step size needs whole "
                "arrays. Pass params and the state with in_specs=P(), or call update outside the "
                "shard_map, where they may be sharded in any way"
            )


def _varies(x: Array) -> bool:
    alike = jnp.zeros(x.shape, x.dtype)
    return jax.typeof(x + alike) != jax.typeof(alike + alike)


def partitioned_freely(function: Callable[..., tuple[Any, Any]], x: Array, *rest: Any) -> Any:
    """`function(x, *rest)`, whose first result is sharded like `x` and whose second is not at all.

    Explicit mesh axes refuse reshapes and products that cross them; this has the compiler decide.
    """
    sharding = jax.typeof(x).sharding
    if not any(sharding.spec):
        return function(x, *rest)
    results = sharding, sharding.update(spec=PartitionSpec())
    with jax.sharding.use_abstract_mesh(sharding.mesh):
        return jax.sharding.auto_axes(function, out_sharding=results)(x, *rest)


def shared_out(function: Callable[..., Array], mesh: Any, *stacks: Array) -> Array:
    """`function(*stacks)`, of which each device of `mesh` works out a share of the first axis."""
    if mesh is None:
        return function(*stacks)
    count, spec = len(stacks[0]), PartitionSpec(mesh.axis_names)
    padded = (jnp.resize(x, (count + -count % mesh.size, *x.shape[1:])) for x in stacks)

    def share(*whole: Array) -> Array:
        size = len(whole[0]) // mesh.size
        start = size * jax.lax.axis_index(mesh.axis_names)
        return function(*(jax.lax.dynamic_slice_in_dim(x, start, size) for x in whole))

    run = jax.shard_map(share, mesh=mesh, in_specs=PartitionSpec(), out_specs=spec, check_vma=False)
    return resharded(run(*padded), PartitionSpec())[:count]
