"""Decides which device holds which part of the data and of the training state."""

import dataclasses
from collections.abc import Sequence
from typing import Any, TypeVar

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from optax_adasecant.training.choices import Layout

Tree = TypeVar("Tree")

_AXIS = "devices"


@dataclasses.dataclass(frozen=True)
class Placement:
    """A row of devices that split each batch and, if `shards_state`, the training state too."""

    mesh: Mesh
    shards_state: bool

    @classmethod
    def create(cls, layout: Layout = "single", devices: Sequence[Any] | None = None) -> "Placement":
        """Lays out `devices`, by default all that JAX finds. `single` takes the first."""
        devices = jax.devices() if devices is None else devices
        mesh = Mesh(np.array(devices[:1] if layout == "single" else devices), (_AXIS,))
        return cls(mesh, shards_state=layout == "fully-sharded")

    @property
    def everywhere(self) -> NamedSharding:
        """A whole copy on each device."""
        return NamedSharding(self.mesh, PartitionSpec())

    def state_shardings(self, state: Any) -> Any:
        """Goes by shape alone, so any optimizer's statistics lie with their parameters."""
        return jax.tree.map(lambda leaf: NamedSharding(self.mesh, self._spec(leaf.shape)), state)

    def constrain_state(self, state: Tree) -> Tree:
        """Keeps the state where it belongs, inside `jit`."""
        return jax.lax.with_sharding_constraint(state, self.state_shardings(state))

    def split_rows(self, batch: Tree) -> Tree:
        """Deals a batch's rows out to the devices, inside `jit`. They need not divide evenly."""
        rows = NamedSharding(self.mesh, PartitionSpec(_AXIS))
        return jax.lax.with_sharding_constraint(batch, rows)

    def replicate(self, tree: Tree) -> Tree:
        """Copies host arrays, which must be the same in every process, to every device."""
        return jax.tree.map(
            lambda x: jax.make_array_from_callback(x.shape, self.everywhere, x.__getitem__), tree
        )

    def _spec(self, shape: tuple[int, ...]) -> PartitionSpec:
        if self.shards_state:
            # The last axis first, since the norm cap needs no exchange if columns stay whole.
            for axis in reversed(range(len(shape))):
                if shape[axis] % self.mesh.size == 0:
                    return PartitionSpec(*[None] * axis, _AXIS)
        return PartitionSpec()
