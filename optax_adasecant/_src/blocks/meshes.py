"""What the optimizers need to know of the devices that the parameters lie on."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.sharding import NamedSharding, PartitionSpec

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


def partitioned_freely(function: Callable[..., tuple[Any, Any]], xs: Any, *rest: Any) -> Any:
    """`function(xs, *rest)`, whose first result is sharded like `xs`, and its second not at all.

    Explicit mesh axes refuse reshapes and products that cross them; this has the compiler decide.
    """
    shardings = jax.tree.map(lambda x: jax.typeof(x).sharding, xs)
    split = next((x for x in jax.tree.leaves(shardings) if any(x.spec)), None)
    if split is None:
        return function(xs, *rest)
    alike = jax.tree.map(lambda x: split.update(spec=x.spec), shardings)
    results = alike, split.update(spec=PartitionSpec())
    with jax.sharding.use_abstract_mesh(split.mesh):
        return jax.sharding.auto_axes(function, out_sharding=results)(xs, *rest)


def shared_out(function: Callable[..., Any], mesh: Any, stacks: Any, *rest: Any) -> Any:
    """`function(stacks, *rest)`, with the stacks' first axis shared out among the devices."""
    if mesh is None:
        return function(stacks, *rest)
    count, spec = len(jax.tree.leaves(stacks)[0]), PartitionSpec(mesh.axis_names)
    size = -(-count // mesh.size)

    def everywhere(x: Array) -> Array:
        """Or the compiler would carry the shares' sharding on to the rest of the state."""
        x = jnp.resize(resharded(x, PartitionSpec()), (size * mesh.size, *x.shape[1:]))
        return jax.lax.with_sharding_constraint(x, NamedSharding(mesh, PartitionSpec()))

    def share(whole: Any, *rest: Any) -> Any:
        start = size * jax.lax.axis_index(mesh.axis_names)
        own = jax.tree.map(lambda x: jax.lax.dynamic_slice_in_dim(x, start, size), whole)
        return function(own, *rest)

    run = jax.shard_map(share, mesh=mesh, in_specs=PartitionSpec(), out_specs=spec, check_vma=False)
    results = run(jax.tree.map(everywhere, stacks), *rest)
    return jax.tree.map(lambda x: everywhere(x)[:count], results)
