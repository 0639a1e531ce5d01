"""What the optimizers need to know of the devices that the parameters lie on."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.sharding import NamedSharding, PartitionSpec


def mesh_of(tree: Any) -> Any:
    """The mesh of several devices over which the compiler places a tree's arrays, or None."""
    meshes = (jax.typeof(x).sharding.mesh for x in jax.tree.leaves(tree))
    return next((m for m in meshes if not m.empty and m.size > 1 and not m.manual_axes), None)


def require_whole(params: Any) -> None:
    """Refuses the shards that `shard_map` deals out, as a block's sums would cover only one."""
    for x in jax.tree.leaves(params):
        if jax.typeof(x).sharding.mesh.manual_axes:
            alike = jnp.zeros(x.shape, x.dtype)
            if jax.typeof(x + alike) != jax.typeof(alike + alike):
                raise ValueError(
                    "params differ between the devices of a shard_map, but a step size needs whole "
                    "arrays. Pass params and the state with in_specs=P(), or call update outside "
                    "the shard_map, where they may be sharded in any way"
                )


def partitioned_freely(function: Callable[..., Any], *arguments: Any, like: Any) -> Any:
    """Calls `function`, whose results are sharded as in `like`.

    Explicit mesh axes refuse reshapes and products that cross them; this has the compiler decide.
    """
    mesh = mesh_of(arguments)
    if mesh is None or not mesh.explicit_axes:
        return function(*arguments)
    results = jax.tree.map(lambda x: NamedSharding(mesh, jax.typeof(x).sharding.spec), like)
    with jax.sharding.use_abstract_mesh(mesh):
        return jax.sharding.auto_axes(function, out_sharding=results)(*arguments)


def copied_out(x: Array, mesh: Any) -> Array:
    """Whole on every device. No sharding spreads through such an array."""
    return jax.lax.with_sharding_constraint(x, NamedSharding(mesh, PartitionSpec()))


def spread_out(vector: Array, mesh: Any) -> Array:
    """Shards a vector over as many of the mesh's axes as divide it."""
    if mesh is None:
        return vector
    axes, share = (), len(vector)
    for name in mesh.explicit_axes or mesh.axis_names:
        if share % mesh.shape[name] == 0:
            axes, share = (*axes, name), share // mesh.shape[name]
    place = jax.sharding.reshard if mesh.explicit_axes else jax.lax.with_sharding_constraint
    return place(vector, NamedSharding(mesh, PartitionSpec(axes)))


def shared_out(function: Callable[[Array], Array], mesh: Any, stack: Array) -> Array:
    """`function(stack)`, with the first axis shared out among the devices."""
    if mesh is None:
        return function(stack)
    padded = jnp.resize(stack, (len(stack) + -len(stack) % mesh.size, *stack.shape[1:]))
    spec = PartitionSpec(mesh.axis_names)
    run = jax.shard_map(function, mesh=mesh, in_specs=spec, out_specs=spec, check_vma=False)
    return run(padded)[: len(stack)]
