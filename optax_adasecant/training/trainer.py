"""Trains epoch after epoch, and scores each."""

import math
import sys
import time
from collections.abc import Callable, Generator, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import optax
from flax import nnx
from tqdm.auto import tqdm

from optax_adasecant.maxout import MaxoutNetwork
from optax_adasecant.training import loop, metrics, processes
from optax_adasecant.training.data import Split
from optax_adasecant.training.errors import TrainingError
from optax_adasecant.training.memory import check_memory
from optax_adasecant.training.placement import Placement


class Diverged(TrainingError):
    """Training cannot go on, though nothing is wrong with the folder."""


class Trainer:
    """The compiled functions of a run, and how far it has come."""

    state: loop.TrainState

    def __init__(
        self,
        make_model: Callable[[], MaxoutNetwork],
        optimizer: optax.GradientTransformation,
        splits: Sequence[Split],
        placement: Placement,
        *,
        batch_size: int,
        epochs: int,
        seed: int,
        title: str,
        target_spread: float | None = None,
    ) -> None:
        """For regression, `target_spread` is what the targets were divided by."""
        _check_fits_in_memory(make_model, optimizer)
        self.history: list[dict[str, Any]] = []
        self._model, self._optimizer = make_model(), optimizer
        self._splits, self._placement, self._target_spread = splits, placement, target_spread
        self._batch_size, self._epochs, self._seed, self._title = batch_size, epochs, seed, title

    def start(self) -> None:
        """The first work that spans processes, so all must have come this far."""
        self.state = loop.init_state(self._model, self._optimizer, self._placement)

    def remaining_epochs(self) -> Generator[None, None, None]:
        """Yields after each epoch, with `state` and `history` brought up to date."""
        model, placement = self._model, self._placement
        train_epoch = loop.make_train_epoch(model, self._optimizer, self._batch_size, placement)
        evaluate = loop.make_evaluate(model, placement)
        splits = placement.replicate(self._splits)
        with self._progress_bar() as bar:
            for epoch in range(len(self.history) + 1, self._epochs + 1):
                start = time.perf_counter()
                self.state, losses = train_epoch(self.state, splits[0], self._key(epoch))
                scores = jax.device_get([evaluate(self.state.params, s) for s in splits])
                if not (math.isfinite(scores[0].nll) and _all_finite((losses, self.state.params))):
                    raise Diverged(f"the loss or the weights turned non-finite in epoch {epoch}")
                row = metrics.of_epoch(scores, self._splits, self._target_spread)
                self.history.append({"epoch": epoch, **row, "seconds": time.perf_counter() - start})
                yield
                bar.set_postfix(row, refresh=False)
                bar.update()
                if bar.disable and processes.is_leader():
                    line = (
                        f"{self._heading()}, epoch {epoch}/{self._epochs}: {metrics.summary(row)}"
                    )
                    print(line, file=sys.stderr, flush=True)

    def _key(self, epoch: int) -> jax.Array:
        """Depends on nothing but the seed and the epoch, so a checkpoint needs to hold no key."""
        # Counted down, since the initial weights use this seed's keys from 0 up.
        return jax.random.fold_in(jax.random.key(self._seed), 2**32 - epoch)

    def _heading(self) -> str:
        devices = self._placement.mesh.devices
        return f"{self._title} on {devices.size} × {devices[0].device_kind}"

    def _progress_bar(self) -> tqdm:
        return tqdm(
            desc=self._heading(),
            total=self._epochs,
            initial=len(self.history),
            unit="epoch",
            disable=not (processes.is_leader() and sys.stderr.isatty()),
        )


def _check_fits_in_memory(
    make_model: Callable[[], nnx.Module], optimizer: optax.GradientTransformation
) -> None:
    """An accelerator reports that it is full, but on a CPU the process would just be killed."""
    if jax.default_backend() != "cpu":
        return
    params = nnx.to_pure_dict(nnx.state(nnx.eval_shape(make_model)))
    # The model, the state and the gradient each hold a set of parameters.
    held = jax.tree.leaves(([params] * 3, jax.eval_shape(optimizer.init, params)))
    needed = sum(leaf.size * leaf.dtype.itemsize for leaf in held) // jax.process_count()
    check_memory(needed, "this network and optimizer", "lower --depth, --units or --pieces")


@jax.jit
def _all_finite(tree: object) -> jax.Array:
    return jnp.stack([jnp.isfinite(leaf).all() for leaf in jax.tree.leaves(tree)]).all()
