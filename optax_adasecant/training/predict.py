"""Loads a trained network from its run's folder."""

import dataclasses
import typing
import warnings
from pathlib import Path
from typing import Any

import jax
import numpy as np
from flax import nnx

from optax_adasecant.maxout import MaxoutNetwork
from optax_adasecant.training.choices import CheckpointName
from optax_adasecant.training.data import tables
from optax_adasecant.training.data.encoding import Encoding
from optax_adasecant.training.errors import TrainingError, listed
from optax_adasecant.training.folder import RunFolder
from optax_adasecant.training.loop import TrainState
from optax_adasecant.training.network import make_network
from optax_adasecant.training.placement import Placement

# Every batch is padded to one of these lengths, so that few programs are ever compiled.
_BATCH_ROWS = (1, 32, 1024)


@dataclasses.dataclass(frozen=True)
class Classifier:
    """A network that takes rows as the training data had them, and answers in its labels."""

    network: MaxoutNetwork
    classes: np.ndarray
    """The label that each column of `probabilities` stands for."""
    encoding: Encoding

    def probabilities(self, inputs: Any) -> np.ndarray:
        """Maps unscaled rows to `[rows, classes]`, and warns of rows far from the training scale.

        Args:
          inputs: An array, `[rows, ...]`, or a data frame. If the network was trained on a table,
            a frame's columns are found by name.

        Raises:
          ValueError: If the rows have the wrong shape, columns or values.
        """
        try:
            names = [column.name for column in self.encoding.columns or []]
            is_named = names and hasattr(inputs, "columns")
            rows = tables.from_frame(inputs, names) if is_named else np.asarray(inputs)
            return self.probabilities_of(rows, "the inputs")
        except TrainingError as error:
            raise ValueError(str(error)) from None

    def predict(self, inputs: Any) -> np.ndarray:
        """The most probable label of each unscaled row."""
        return self.classes[self.probabilities(inputs).argmax(axis=1)]

    def probabilities_of(self, inputs: Any, source: str) -> np.ndarray:
        """`probabilities`, for a NumPy array or an Arrow table that came from `source`."""
        rows = self.encoding.numbers(inputs, source)
        if len(far := np.flatnonzero(self.encoding.extent.far_rows(rows))):
            warnings.warn(
                f"{source}: {len(far):,} of {len(rows):,} rows lie far outside the scale of the "
                f"training rows (counting from 0: {listed(far.tolist(), 3)}); "
                "are they in the same units, and their columns in the same order?",
                stacklevel=3,
            )
        graph, params = nnx.split(self.network)
        size = next((size for size in _BATCH_ROWS if size >= len(rows)), _BATCH_ROWS[-1])
        result = np.empty((len(rows), len(self.classes)), np.float32)
        for start in range(0, len(rows), size):
            batch = self.encoding.scaled(rows[start : start + size], source)
            padded = np.pad(batch, ((0, size - len(batch)), (0, 0)))
            result[start : start + size] = np.asarray(_softmax(graph, params, padded))[: len(batch)]
        return result


def load_classifier(out: str | Path, checkpoint: CheckpointName = "latest") -> Classifier:
    """Reads a run's network onto one device, however many trained it.

    Args:
      out: The run's folder.
      checkpoint: `latest`, or `best` for the epoch with the lowest validation error.
    """
    if checkpoint not in typing.get_args(CheckpointName):
        raise ValueError(f"checkpoint must be 'latest' or 'best', got {checkpoint!r}")
    folder = RunFolder(out)
    run = folder.read_description()
    epochs = folder.checkpoints.epochs()
    if not epochs:
        raise TrainingError(f"{folder.path} holds no checkpoint yet")
    sizes, options = (run.encoding.features, len(run.classes)), run.settings.network()
    graph, shapes = nnx.split(nnx.eval_shape(lambda: make_network(*sizes, **options)))
    device = Placement.create("single", jax.local_devices()).everywhere
    params = jax.tree.map(
        lambda x: jax.ShapeDtypeStruct(x.shape, x.dtype, sharding=device), nnx.to_pure_dict(shapes)
    )
    epoch = folder.checkpoints.best_epoch() if checkpoint == "best" else epochs[-1]
    state, _ = folder.checkpoints.restore(epoch, TrainState(params, ()))
    return Classifier(nnx.merge(graph, state.params), np.asarray(run.classes), run.encoding)


@jax.jit
def _softmax(graph: Any, params: Any, inputs: np.ndarray) -> jax.Array:
    return jax.nn.softmax(nnx.merge(graph, params)(inputs))
