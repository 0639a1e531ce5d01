"""Times several optimizers on one case, in turns, so that a busy spell touches all alike."""

import os
import time
from collections.abc import Callable, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax

from benchmarks.results import rounded
from benchmarks.speed.cases import Case
from optax_adasecant._src.directions.matrix.direction import MatrixState
from optax_adasecant._src.directions.matrix.rule import LONGEST_GAP, LONGEST_WAIT


def _bytes(tree: Any) -> int:
    return sum(x.nbytes for x in jax.tree.leaves(tree))


def _now() -> float:
    """On a CPU, processor time, which other work on the machine disturbs least."""
    if jax.default_backend() != "cpu":
        return time.perf_counter()
    return time.process_time() + os.times().children_user + os.times().children_system


def seconds(call: Callable[[], Any]) -> float:
    start = _now()
    jax.block_until_ready(call())
    return _now() - start


class Step:
    """A jitted step with donated buffers, as a training loop has it."""

    def __init__(self, case: Case, optimizer: optax.GradientTransformation) -> None:
        def step(carry: Any, inputs: Any) -> Any:
            params, state = carry
            updates, state = optimizer.update(case.gradient(params, inputs), state, params)
            return optax.apply_updates(params, updates), state

        self.inputs, self.steps = case.inputs, 0
        state = self.settled(optimizer.init(case.params))
        self.carry = jax.tree.map(jnp.copy, (case.params, state))
        start = _now()
        self.compiled = jax.jit(step, donate_argnums=0).lower(self.carry, case.inputs[0]).compile()
        self.compile_seconds = _now() - start

    @staticmethod
    def settled(state: Any) -> Any:
        """The state, with the matrix direction's refreshes as they come from step 500 on."""

        def late(x: Any) -> Any:
            is_matrix = isinstance(x, MatrixState)
            return x._replace(steps=x.steps + 500, next_refresh=x.steps + 504) if is_matrix else x

        return jax.tree.map(late, state, is_leaf=lambda x: isinstance(x, MatrixState))

    def run(self) -> Any:
        self.carry = self.compiled(self.carry, self.inputs[self.steps % 2])
        self.steps += 1
        return self.carry

    def sizes(self) -> dict[str, float | None]:
        params, state = self.carry
        memory: Any = self.compiled.memory_analysis()
        return {
            "state_arrays": rounded(_bytes(state) / _bytes(params)),
            "temporary_arrays": rounded(memory.temp_size_in_bytes / _bytes(params)),
        }


def usual_seconds(times: list[float], refreshes: bool) -> float:
    """The median call after the first, with a share of the matrix direction's occasional work.

    Once `settled`, it samples covariances in every fourth call, and refreshes in the fifth.
    """
    if not refreshes:
        return float(np.median(times[1:]))
    plain = np.median([x for i, x in enumerate(times) if i % LONGEST_GAP])
    sampling = np.median(times[2 * LONGEST_GAP :: LONGEST_GAP])
    refreshing = times[LONGEST_GAP] - sampling
    return float(plain + (sampling - plain) / LONGEST_GAP + refreshing / LONGEST_WAIT)


def in_turns(calls: Mapping[str, Callable[[], Any]], rounds: int) -> dict[str, list[float]]:
    times: dict[str, list[float]] = {name: [] for name in calls}
    for _ in range(rounds):
        for name, call in calls.items():
            times[name] += seconds(call), seconds(call)
    return times


def compare(
    case: Case, optimizers: Mapping[str, optax.GradientTransformation], rounds: int
) -> dict[str, dict[str, float | None]]:
    """Each optimizer's time for a step, its time to trace and compile, and its memory."""
    steps = {name: Step(case, optimizer) for name, optimizer in optimizers.items()}
    times = in_turns({name: step.run for name, step in steps.items()}, rounds)
    return {
        name: {
            "seconds": rounded(usual_seconds(times[name], refreshes=name == "matrix")),
            "compile_seconds": rounded(step.compile_seconds),
            **step.sizes(),
        }
        for name, step in steps.items()
    }
