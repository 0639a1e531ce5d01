"""Opens optimizer states that an earlier release stored."""

from typing import Any, TypeVar

import chex
import jax
import jax.numpy as jnp
import numpy as np

State = TypeVar("State")

# The fields that 0.1.0 lacked in a `SecantStepState`. For each, 0 means "not known yet".
_ADDED = (
    "blocks.short_slope_rms",
    "blocks.coherence",
    "blocks.unit",
    "inner_state.last_direction",
    "watch",
    "births",
)
_MARK = "blocks.slope_rms"  # a field that it has always had


def upgrade_state(stored: chex.ArrayTree, like: State) -> State:
    """Returns a stored state in today's form, with every stored array kept.

    Args:
        stored: What Orbax restores without a target: nested dictionaries and lists. A flat
            dictionary whose keys are dotted paths also does.
        like: A fresh state of the same optimizer, in the same chain, for the same parameters. Any
            tree that holds one, such as a `TrainState`, does if `stored` is of that tree too.

    Raises:
        ValueError: If the two are not states of the same optimizer and parameters.

    Example:
        >>> optimizer = block_adasecant()
        >>> state = optimizer.init(jnp.ones(3))
        >>> stored = state._asdict() | {"count": 7, "watch": None}
        >>> int(upgrade_state(stored, state).count)
        7
    """
    arrays = {_name(path): x for path, x in jax.tree.leaves_with_path(stored)}
    # By name and not by type, as `nnx.state` turns named tuples into mappings.
    ours = [name.partition(_MARK)[0] for name in arrays if _MARK in name]
    added = tuple(f"{prefix}{field}." for prefix in ours for field in _ADDED)

    def filled(path: Any, fresh: Any) -> Any:
        if _name(path) in arrays:
            return _placed_like(arrays.pop(_name(path)), fresh, _name(path))
        if f"{_name(path)}.".startswith(added):
            return _placed_like(np.zeros(fresh.shape, fresh.dtype), fresh, _name(path))
        raise ValueError(f"stored has no {_name(path)}: it is not a state of this optimizer")

    state = jax.tree.map_with_path(filled, like)
    if arrays:
        raise ValueError(
            f"like has no {next(iter(arrays))}: it is not the optimizer that was stored"
        )
    return state


def _name(path: Any) -> str:
    return jax.tree_util.keystr(tuple(path), simple=True, separator=".")


def _placed_like(array: Any, fresh: Any, name: str) -> Any:
    if not hasattr(fresh, "dtype"):
        return array
    dtype = getattr(array, "dtype", fresh.dtype)
    if (np.shape(array), dtype) != (fresh.shape, fresh.dtype):
        raise ValueError(
            f"{name} is {dtype}{list(np.shape(array))} in stored, "
            f"but {fresh.dtype}{list(fresh.shape)} in like"
        )
    sharding = getattr(fresh, "sharding", None)
    # An array that was never put on a device must stay free to join sharded ones.
    if sharding is None or not getattr(fresh, "committed", True):
        return jnp.asarray(np.asarray(array, dtype))
    return jax.device_put(array, sharding)
