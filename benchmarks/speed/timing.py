"""Times several optimizers on one case, in turns, so that a busy spell touches all alike."""

import statistics
import time
from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import optax

from benchmarks.results import rounded
from benchmarks.speed.cases import Case


def _bytes(tree: Any) -> int:
    return sum(x.nbytes for x in jax.tree.leaves(tree))


class _Step:
    """A jitted step with donated buffers, as a training loop has it."""

    def __init__(self, case: Case, optimizer: optax.GradientTransformation) -> None:
        def step(carry: Any, inputs: Any) -> Any:
            params, state = carry
            updates, state = optimizer.update(case.gradient(params, inputs), state, params)
            return optax.apply_updates(params, updates), state

        self.inputs, self.times = case.inputs, []
        self.carry = jax.tree.map(jnp.copy, (case.params, optimizer.init(case.params)))
        start = time.perf_counter()
        self.compiled = jax.jit(step, donate_argnums=0).lower(self.carry, case.inputs[0]).compile()
        self.compile_seconds = time.perf_counter() - start

    def run(self) -> None:
        inputs = self.inputs[len(self.times) % 2]
        start = time.perf_counter()
        self.carry = jax.block_until_ready(self.compiled(self.carry, inputs))
        self.times.append(time.perf_counter() - start)

    def summary(self) -> dict[str, float | None]:
        params, state = self.carry
        memory: Any = self.compiled.memory_analysis()
        figures = {
            "parameters": sum(x.size for x in jax.tree.leaves(params)),
            "seconds": statistics.median(self.times[1:]),
            "compile_seconds": self.compile_seconds,
            "state_arrays": _bytes(state) / _bytes(params),
            "temporary_arrays": memory.temp_size_in_bytes / _bytes(params),
        }
        return {name: rounded(value) for name, value in figures.items()}


def compare(
    case: Case, optimizers: Mapping[str, optax.GradientTransformation], rounds: int
) -> dict[str, dict[str, float | None]]:
    """Each optimizer's median step time, its time to trace and compile, and its memory."""
    steps = {name: _Step(case, optimizer) for name, optimizer in optimizers.items()}
    for _ in range(rounds):
        for step in steps.values():
            step.run()
            step.run()
    return {name: step.summary() for name, step in steps.items()}
