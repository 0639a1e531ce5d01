"""Hints that change no value, only which loops XLA runs and in what order.

On CPU, XLA gives each output a loop of its own and starts on every leaf at once. It then copies
any array that one loop overwrites while another may still read it, and holds every leaf's
temporaries together. `lax.optimization_barrier` is no help: it is dropped before that stage.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

# Smaller leaves stay in cache anyway, and gain from running side by side.
LARGE_LEAF = 2**16


def after(earlier: Array | None, x: Array) -> Array:
    """`x`, but only once `earlier` is computed. XLA keeps the comparison; LLVM folds it away."""
    return x if earlier is None else jnp.where(earlier < -jnp.inf, 0, x)


class Queue:
    """Makes large leaves take turns on a CPU, so that they share the cache and the temporaries."""

    def __init__(self) -> None:
        self._last: Array | None = None

    def wait(self, leaf: Array, x: Array) -> Array:
        """`x`, once the leaf before this one is done."""
        return after(self._last, x) if _takes_turns(leaf) else x

    def done(self, result: Array) -> None:
        if _takes_turns(result):
            self._last = computed_once(result[(0,) * result.ndim])


def _takes_turns(leaf: Array) -> bool:
    on_one_cpu = jax.default_backend() == "cpu" and jax.typeof(leaf).sharding.mesh.empty
    return on_one_cpu and leaf.size >= LARGE_LEAF


@jax.jit  # or an un-jitted update would compile the `cond` at every call
def computed_once(x: Array) -> Array:
    """`x`, stored. XLA would otherwise compile its whole making into every loop that reads it."""
    if jax.default_backend() != "cpu":  # where a barrier holds, and a `cond` waits for the host
        return jax.lax.optimization_barrier(x)
    return jax.lax.cond(jax.lax.optimization_barrier(jnp.array(True)), lambda: x, lambda: -x)


def when(due: Array, function: Callable[[Any], Any], value: Any) -> Any:
    """`function(value)` if it is due. Unlike a `cond`, this is also skipped under `vmap`."""
    once = lambda carry: (jnp.zeros_like(due), function(carry[1]))  # noqa: E731
    return jax.lax.while_loop(lambda carry: carry[0], once, (due, value))[1]
