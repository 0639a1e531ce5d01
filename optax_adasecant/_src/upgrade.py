"""Opens optimizer states that an earlier release stored."""

from typing import Any, TypeVar

import chex
import jax
import jax.numpy as jnp
import numpy as np

from optax_adasecant._src.blocks.numerics import GUARD
from optax_adasecant._src.directions.matrix.rule import Side
from optax_adasecant._src.step_size.rule import decay

State = TypeVar("State")
Arrays = dict[str, Any]  # by their paths, each of which ends in a dot

# For each of these, 0 means "not known yet".
_ADDED = "chord", "births", "blocks", "inner_state.last_direction"
_DROPPED = "anchor", "watch", "blocks.step_size", "inner_state.sides"
_ESTIMATED = "inner_state.sides", "inner_state.steps", "inner_state.next_refresh"


def upgrade_state(stored: chex.ArrayTree, like: State, params: Any = None) -> State:
    """Returns a stored state in today's form.

    Args:
        stored: What Orbax restores without a target: nested dictionaries and lists. A flat
            dictionary whose keys are dotted paths also does.
        like: A fresh state of the same optimizer, in the same chain, for the same parameters. Any
            tree that holds one, such as a `TrainState`, does if `stored` is of that tree too.
        params: The parameters that were stored with it. Without them the chord starts empty.

    Raises:
        ValueError: If the two are not states of the same optimizer and parameters.

    Example:
        >>> state = block_adasecant().init(jnp.ones(3))
        >>> int(upgrade_state(state._asdict() | {"count": 7}, state).count)
        7
    """
    arrays, fresh = _by_path(stored), _by_path(like)
    # By name and not by type, as `nnx.state` turns named tuples into mappings.
    for prefix in [x.partition("blocks.step_size.")[0] for x in arrays if "blocks.step_size." in x]:
        old = {name: arrays.pop(prefix + name) for name in _under(arrays, prefix)}
        new = _with_chords(old, _under(fresh, prefix), params)
        arrays |= {prefix + name: x for name, x in new.items()}
    for name in [x for x in fresh if x not in arrays] + [x for x in arrays if x not in fresh]:
        lacking = "stored" if name in fresh else "like"
        raise ValueError(f"{lacking} has no {name[:-1]}: they are not states of one optimizer")
    placed = [_placed_like(arrays[name], x, name[:-1]) for name, x in fresh.items()]
    return jax.tree.structure(like).unflatten(placed)


def _with_chords(old: Arrays, fresh: Arrays, params: Any) -> Arrays:
    """Formats 1 and 2 kept the chord's far end, a decayed step size, and a momentum of g."""
    new = {name: np.zeros(x.shape, x.dtype) for name, x in _within(fresh, _ADDED).items()}
    new |= {name: old[name] for name in sorted(old.keys() - _within(old, _DROPPED))}
    for end, age in _under(old, "blocks.age.").items():
        new[f"blocks.rate.{end}"] = old[f"blocks.step_size.{end}"] / decay(age)
        new[f"blocks.peak.{end}"] = old[f"blocks.peak.{end}"] * (1 + age / 70) ** -0.9 / decay(age)
        # Format 1 lacked it. Too small a start would make every gradient seem to agree.
        short = f"blocks.short_slope_rms.{end}"
        new[short] = old.get(short, np.ones_like(age) / 10)
    for name, mean_sq in _under(old, "inner_state.mean_sq.").items():
        if mean_sq.dtype != jnp.bfloat16:  # `low_memory` already kept the quotient
            new[f"inner_state.mean.{name}"] = old[f"inner_state.mean.{name}"] / (
                mean_sq**0.5 + GUARD
            )
    if "inner_state.next_refresh." in old:
        new |= _unpooled(old, fresh)
    thetas = _by_path(params)
    for name, anchor in _under(old, "anchor.").items() if params is not None else ():
        if np.shape(thetas.get(name, ())) != anchor.shape:
            raise ValueError(f"params has no {name[:-1]} of shape {anchor.shape}, as stored has")
        new[f"chord.{name}"] = jnp.asarray(thetas[name], anchor.dtype) - anchor
    return new


def _unpooled(old: Arrays, fresh: Arrays) -> Arrays:
    """Format 2 kept each field of all the sides in one vector, which ended in a spare 0."""
    new = {}
    for field in (f"inner_state.sides.{x}" for x in Side._fields):
        parts, pool = _within(fresh, (field,)), old[f"{field}."]
        sizes = [x.size for x in parts.values()]
        if len(pool) != (1 if f"{field}." in parts else 1 + sum(sizes)):
            return _within(fresh, _ESTIMATED)  # A kernel is now split elsewhere, so they restart.
        pieces = np.split(np.asarray(pool), np.cumsum(sizes))
        new |= {name: x.astype(parts[name].dtype) for name, x in zip(parts, pieces, strict=False)}
    return new


def _by_path(tree: Any) -> Arrays:
    leaves = jax.tree.leaves_with_path(tree)
    return {"".join(f"{jax.tree_util.keystr((k,), simple=True)}." for k in p): x for p, x in leaves}


def _under(arrays: Arrays, prefix: str) -> Arrays:
    return {name.removeprefix(prefix): x for name, x in arrays.items() if name.startswith(prefix)}


def _within(arrays: Arrays, fields: tuple[str, ...]) -> Arrays:
    return {
        name: x for name, x in arrays.items() if name.startswith(tuple(f"{x}." for x in fields))
    }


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
