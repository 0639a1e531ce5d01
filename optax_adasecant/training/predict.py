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
class Predictor:
    """A network that takes rows as the training data had them, and answers in its labels."""

    network: MaxoutNetwork
    classes: np.ndarray
    """The label that each column of `probabilities` stands for. Empty for regression."""
    encoding: Encoding

    def predict(self, inputs: Any) -> np.ndarray:
        """The most probable label, or the number, for each row. Warns of rows far out of scale.

        Args:
          inputs: An unscaled array, `[rows, ...]`, or a data frame. If the network was trained on a
            table, a frame's columns are found by name.

        Raises:
          ValueError: If the rows have the wrong shape, columns or values.
        """
        outputs = self._outputs(inputs)
        return self.classes[outputs.argmax(axis=1)] if len(self.classes) else outputs[:, 0]

    def probabilities(self, inputs: Any) -> np.ndarray:
        """Maps what `predict` takes to `[rows, classes]`."""
        if not len(self.classes):
            raise ValueError("this network predicts numbers, which have no probabilities")
        return self._outputs(inputs)

    def _outputs(self, inputs: Any) -> np.ndarray:
        try:
            names = [column.name for column in self.encoding.columns or []]
            is_named = names and hasattr(inputs, "columns")
            rows = tables.from_frame(inputs, names) if is_named else np.asarray(inputs)
            return self.outputs_of(rows, "the inputs")
        except TrainingError as error:
            raise ValueError(str(error)) from None

    def outputs_of(self, inputs: Any, source: str) -> np.ndarray:
        """Probabilities or a column of numbers, for an array or an Arrow table from `source`."""
        rows, target = self.encoding.numbers(inputs, source), self.encoding.target
        if len(far := np.flatnonzero(self.encoding.far_rows(rows))):
            warnings.warn(
                f"{source}: {len(far):,} of {len(rows):,} rows lie far outside the scale of the "
                f"training rows (counting from 0: {listed(far.tolist(), 3)}); "
                "are they in the same units, and their columns in the same order?",
                stacklevel=4,
            )
        graph, params = nnx.split(self.network)
        size = next((size for size in _BATCH_ROWS if size >= len(rows)), _BATCH_ROWS[-1])
        scaled = self.encoding.scaled(rows, source)
        result = np.empty((len(rows), len(self.classes) or 1), np.float32)
        for start in range(0, len(rows), size):
            batch = scaled[start : start + size]
            outputs = _outputs(graph, params, np.pad(batch, ((0, size - len(batch)), (0, 0))))
            result[start : start + size] = np.asarray(outputs)[: len(batch)]
        return result if target is None else result * np.array(target.spread) + target.offset


def load_predictor(out: str | Path, checkpoint: CheckpointName = "best") -> Predictor:
    """Reads a run's network onto one device, however many trained it.

    Args:
      out: The run's folder.
      checkpoint: `best`, for the epoch with the lowest validation error, or `latest`.
    """
    if checkpoint not in typing.get_args(CheckpointName):
        raise ValueError(f"checkpoint must be 'latest' or 'best', got {checkpoint!r}")
    folder = RunFolder(out)
    run = folder.read_description()
    epochs = folder.checkpoints.epochs()
    if not epochs:
        raise TrainingError(f"{folder.path} holds no checkpoint yet")
    sizes, options = (run.encoding.features, len(run.classes) or 1), run.settings.network()
    graph, shapes = nnx.split(nnx.eval_shape(lambda: make_network(*sizes, **options)))
    device = Placement.create("single", jax.local_devices()).everywhere
    params = jax.tree.map(
        lambda x: jax.ShapeDtypeStruct(x.shape, x.dtype, sharding=device), nnx.to_pure_dict(shapes)
    )
    epoch = folder.checkpoints.best_epoch() if checkpoint == "best" else epochs[-1]
    state, _ = folder.checkpoints.restore(epoch, TrainState(params, ()))
    return Predictor(nnx.merge(graph, state.params), np.asarray(run.classes), run.encoding)


load_classifier = load_predictor


@jax.jit
def _outputs(graph: Any, params: Any, inputs: np.ndarray) -> jax.Array:
    """One output is a number, since there are always at least two classes."""
    outputs = nnx.merge(graph, params)(inputs)
    return outputs if outputs.shape[1] == 1 else jax.nn.softmax(outputs)
