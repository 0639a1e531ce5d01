"""What a workload consists of, and how one run of it is trained."""

import dataclasses
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from flax import nnx
from jax import Array

from benchmarks.optimizers import Plan, last_iterate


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


class Weights(NamedTuple):
    params: Any
    rest: Any  # the model's variables that are not trained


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
    checkpoints: int = 20  # how many times a run is scored


class Trainer:
    """Compiles a task and an optimizer once, to run at any rate and seed."""

    def __init__(
        self,
        task: Task,
        build: Callable[[Plan], optax.GradientTransformation],
        evaluated: Callable[[Any, Any], Any] = last_iterate,
    ) -> None:
        if task.steps % task.checkpoints:
            raise ValueError(f"steps must be a multiple of {task.checkpoints}, got {task.steps}")
        self.task, self._build, self._evaluated = task, build, evaluated
        self._graph = nnx.graphdef(task.model(nnx.Rngs(0)))
        self._train, self._scored = jax.device_put((task.train, task.held_out or task.train))
        self._start = jax.jit(lambda params, rate: self._optimizer(rate).init(params))
        self._advance: Any = jax.jit(self._steps, donate_argnums=0)
        self._score = jax.jit(self._loss)

    def __call__(self, rate: float, seed: int) -> list[float]:
        """The held-out loss at each checkpoint."""
        return [self.score(weights) for weights in self.checkpoints(rate, seed)]

    def checkpoints(self, rate: float, seed: int) -> Iterator[Weights]:
        return self.stretches(self.start(rate, seed), rate, seed)

    def start(self, rate: float, seed: int) -> Any:
        params, rest = self.untrained(seed)
        params = jax.tree.map(jnp.copy, params)  # a pretrained model must survive donation
        return (params, self._start(params, rate)), rest

    def compile(self) -> jax.stages.Compiled:
        """Compiles a stretch now, and not in the first run."""
        start = jax.eval_shape(lambda: self.start(0.0, 0))
        self._advance = self._advance.lower(*start, self._train, 0.0, jax.random.key(0)).compile()
        return self._advance

    def stretches(self, start: Any, rate: float, seed: int) -> Iterator[Weights]:
        """Trains, and yields after each equal share of the steps. Use each before the next."""
        carry, rest = start
        for key in jax.random.split(jax.random.key(seed), self.task.checkpoints):
            carry, params = self._advance(carry, rest, self._train, rate, key)
            yield Weights(params, rest)

    def untrained(self, seed: int) -> Weights:
        return Weights(*nnx.split(self.task.model(nnx.Rngs(seed)), nnx.Param, ...)[1:])

    def score(self, weights: Weights) -> float:
        return float(self._score(*weights, self._scored, None))

    def _optimizer(self, rate: Any) -> optax.GradientTransformationExtraArgs:
        plan = Plan(self.task.steps, rate, self.task.weight_decay)
        return optax.with_extra_args_support(self._build(plan))

    def _loss(self, params: Any, rest: Any, rows: Rows, key: Array | None) -> Array:
        model = nnx.merge(self._graph, params, rest, copy=True)
        return self.task.loss(self.task.forward(model, rows.inputs, key), rows.targets)

    def _steps(self, carry: Any, rest: Any, rows: Rows, rate: Any, key: Array) -> tuple[Any, Any]:
        optimizer = self._optimizer(rate)
        steps, size = self.task.steps // self.task.checkpoints, self.task.batch_size
        order, noise = jax.random.split(key)
        picks = jax.random.randint(order, (steps, size), 0, len(rows.inputs)) if size else None

        def step(carry: Any, draw: Any) -> tuple[Any, None]:
            (params, state), (pick, key) = carry, draw
            batch = rows if pick is None else Rows(rows.inputs[pick], rows.targets[pick])
            loss, grads = jax.value_and_grad(self._loss)(params, rest, batch, key)
            updates, state = optimizer.update(grads, state, params, value=loss)
            model = nnx.merge(self._graph, optax.apply_updates(params, updates), rest, copy=True)
            self.task.constrain(model)
            return (nnx.state(model, nnx.Param), state), None

        (params, state), _ = jax.lax.scan(step, carry, (picks, jax.random.split(noise, steps)))
        return (params, state), self._evaluated(state, params)
