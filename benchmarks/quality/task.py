"""What a workload consists of, and how one run of it is trained and timed."""

import dataclasses
import statistics
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from flax import nnx
from jax import Array


def cross_entropy(logits: Array, labels: Array) -> Array:
    return optax.softmax_cross_entropy_with_integer_labels(logits, labels).mean()


def squared_error(outputs: Array, targets: Array) -> Array:
    return ((outputs - targets) ** 2).sum(-1).mean()


def plain_forward(model: Any, inputs: Array, key: Array | None) -> Array:
    del key
    return model(inputs)


class Rows(NamedTuple):
    inputs: Any
    targets: Any


@dataclasses.dataclass(frozen=True)
class Task:
    """A model, its data and a budget."""

    model: Callable[[nnx.Rngs], nnx.Module]
    train: Rows
    held_out: Rows | None  # None scores the training rows
    steps: int
    batch_size: int | None  # None takes every row
    loss: Callable[[Array, Array], Array] = cross_entropy
    forward: Callable[[Any, Array, Array | None], Array] = plain_forward  # no key while scoring
    constrain: Callable[[Any], None] = lambda model: None  # edits the model after each step
    weight_decay: float = 0.0  # on matrices, in AdamW's units
    grid_centre: float = 1e-2  # where the tuned peers' sweeps start
    checkpoints: int = 20  # how many times a run is scored


class Method(NamedTuple):
    """An optimizer, the parameters that its authors say to evaluate, and figures to watch."""

    optimizer: optax.GradientTransformation
    evaluated: Callable[[Any, Any], Any] = lambda state, params: params
    observed: Callable[[Any, Any], dict[str, Array]] = lambda state, params: {}


class Run(NamedTuple):
    losses: list[float]  # the score after each equal share of the steps
    params: Any
    observed: dict[str, float]  # the method's figures, averaged over the checkpoints


class Trainer:
    """Compiles a task and a method once, to run at any rate and seed."""

    def __init__(self, task: Task, method: Callable[[Any], Method]) -> None:
        if task.steps % task.checkpoints:
            raise ValueError(f"steps must be a multiple of {task.checkpoints}, got {task.steps}")
        self.task, self.method = task, method
        self.graph = nnx.graphdef(task.model(nnx.Rngs(0)))
        self.train, self.scored = jax.device_put((task.train, task.held_out or task.train))
        self._start = jax.jit(lambda params, rate: method(rate).optimizer.init(params))
        self._advance = jax.jit(self._steps, donate_argnums=0)
        self._observe = jax.jit(lambda params, state, rate: method(rate).observed(state, params))
        self._score = jax.jit(self._loss)

    def __call__(self, rate: Any, seed: int) -> Run:
        carry, rest = self._begin(rate, seed)
        losses, seen, params = [], [], None
        for key in jax.random.split(jax.random.key(seed), self.task.checkpoints):
            carry, params = self._advance(carry, rest, self.train, rate, key)
            losses.append(float(self._score(params, rest, self.scored, None)))
            seen.append(self._observe(*carry, rate))
        return Run(
            losses, params, {k: statistics.fmean(float(x[k]) for x in seen) for k in seen[0]}
        )

    def untrained_loss(self) -> float:
        _, params, rest = nnx.split(self.task.model(nnx.Rngs(0)), nnx.Param, ...)
        return float(self._score(params, rest, self.scored, None))

    def seconds(self, rate: Any) -> float:
        """The wall-clock time of a run, without compiling or scoring.

        Every share of a run does the same work, so this times a few and takes the fastest.
        """
        carry, rest = self._begin(rate, 0)
        times = []
        for key in jax.random.split(jax.random.key(0), 3):
            start = time.perf_counter()
            carry, _ = jax.block_until_ready(self._advance(carry, rest, self.train, rate, key))
            times.append(time.perf_counter() - start)
        return self.task.checkpoints * min(times)

    def _begin(self, rate: Any, seed: int) -> tuple[Any, Any]:
        _, params, rest = nnx.split(self.task.model(nnx.Rngs(seed)), nnx.Param, ...)
        params = jax.tree.map(jnp.copy, params)  # a pretrained model must survive donation
        return (params, self._start(params, rate)), rest

    def _loss(self, params: Any, rest: Any, rows: Rows, key: Array | None) -> Array:
        model = nnx.merge(self.graph, params, rest, copy=True)
        return self.task.loss(self.task.forward(model, rows.inputs, key), rows.targets)

    def _steps(self, carry: Any, rest: Any, rows: Rows, rate: Any, key: Array) -> tuple[Any, Any]:
        optimizer, evaluated, _ = self.method(rate)
        steps, size = self.task.steps // self.task.checkpoints, self.task.batch_size
        order, noise = jax.random.split(key)
        picks = jax.random.randint(order, (steps, size), 0, len(rows.inputs)) if size else None

        def step(carry: Any, draw: Any) -> tuple[Any, None]:
            (params, state), (pick, key) = carry, draw
            batch = rows if pick is None else Rows(rows.inputs[pick], rows.targets[pick])
            grads = jax.grad(self._loss)(params, rest, batch, key)
            updates, state = optimizer.update(grads, state, params)
            model = nnx.merge(self.graph, optax.apply_updates(params, updates), rest, copy=True)
            self.task.constrain(model)
            return (nnx.state(model, nnx.Param), state), None

        (params, state), _ = jax.lax.scan(step, carry, (picks, jax.random.split(noise, steps)))
        return (params, state), evaluated(state, params)
