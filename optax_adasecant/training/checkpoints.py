"""Orbax checkpoints: a run's state and its metrics so far, saved as one atomic step."""

import contextlib
import json
import math
import re
import shutil
import tempfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jax
import numpy as np
import orbax.checkpoint as ocp
from orbax.checkpoint import checkpoint_managers as policies

from optax_adasecant import upgrade_state
from optax_adasecant.training import processes
from optax_adasecant.training.errors import explained
from optax_adasecant.training.formats import check_version, versioned
from optax_adasecant.training.loop import TrainState
from optax_adasecant.training.metrics import validation_error

History = list[dict[str, Any]]

# The one before the latest is there to fall back on.
_LATEST_KEPT = 2
_PLAIN_PATH = re.compile(r"[\w ./:=,+-]*", re.ASCII)


class Checkpoints:
    """A folder with checkpoints of the last epochs and the best, named by the epoch's number."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder.resolve()

    def epochs(self) -> list[int]:
        """The complete checkpoints, oldest first."""
        return sorted(step.step for step in ocp.step.standard_name_format().find_all(self.folder))

    def best_epoch(self) -> int:
        """The checkpoint with the lowest validation error."""
        epochs = self.epochs()
        with self._reading(epochs[-1]) as manager:
            return _best(epochs, self._record(manager, epochs[-1])["history"])

    def save(self, state: TrainState, history: History) -> None:
        """Writes the checkpoint of epoch `len(history)`. Every process must call it."""
        epoch = len(history)
        trees = {name: _by_path(tree) for name, tree in state._asdict().items()}
        # Orbax restores a flipped bit in an array without complaint.
        checksums = {name: _checksum(tree) for name, tree in trees.items()}
        record = versioned(history=history, checksums=checksums | {"history": _crc(history)})
        # Orbax refuses an empty tree, which is the state of plain SGD.
        items = {name: ocp.args.StandardSave(tree) for name, tree in trees.items() if tree}
        # Orbax's own `BestN` would know no score for the checkpoints of release 0.1.0.
        best = policies.CustomSteps([_best([*self.epochs(), epoch], history)])
        kept = policies.AnyPreservationPolicy([policies.LatestN(_LATEST_KEPT), best])
        with explained(f"cannot write the checkpoint {self.folder / str(epoch)}", Exception):
            self.folder.mkdir(parents=True, exist_ok=True)
            with self._manager(preservation_policy=kept) as manager:
                args = ocp.args.Composite(record=ocp.args.JsonSave(record), **items)
                manager.save(epoch, args=args, force=True)

    def prune(self) -> None:
        """Removes what interrupted saves left, without the other processes."""
        with explained(f"cannot tidy {self.folder}", OSError):
            for path in self.folder.glob(f"*{ocp.utils.TMP_DIR_SUFFIX}*"):
                shutil.rmtree(path)

    def restore(self, epoch: int, like: TrainState) -> tuple[TrainState, History]:
        """Reads a checkpoint onto the devices where `like` lies. Empty parts of it are skipped."""
        with self._reading(epoch) as manager:
            record = self._record(manager, epoch)

            def read(name: str, targets: dict[str, Any]) -> dict[str, Any]:
                request = ocp.args.Composite(**{name: ocp.args.StandardRestore(targets)})
                arrays = manager.restore(epoch, args=request)[name]
                if _checksum(arrays) != record["checksums"][name]:
                    raise ValueError(f"the checksum of its {name} is wrong")
                return arrays

            def restore_part(name: str, template: Any, params: Any = None) -> Any:
                targets = _by_path(template)
                if not targets:
                    return template
                stored = (
                    ocp.StandardCheckpointHandler()
                    .metadata(manager.directory / str(epoch) / name)
                    .tree
                )
                if name == "params" or _shapes(stored) == _shapes(targets):
                    arrays = read(name, targets)
                    return jax.tree.unflatten(
                        jax.tree.structure(template), map(arrays.get, targets)
                    )
                # An earlier release wrote it, when this optimizer kept other arrays.
                arrays = read(name, {k: np.zeros(v.shape, v.dtype) for k, v in stored.items()})
                return upgrade_state(arrays, template, params)

            params = restore_part("params", like.params)
            opt_state = restore_part("opt_state", like.opt_state, params)
            return TrainState(params, opt_state), record["history"]

    def _record(self, manager: Any, epoch: int) -> dict[str, Any]:
        request = ocp.args.Composite(record=ocp.args.JsonRestore())
        record = manager.restore(epoch, args=request).record
        check_version(record, f"the checkpoint {self.folder / str(epoch)}")
        history = record["history"]
        if _crc(history) != record["checksums"]["history"] or len(history) != epoch:
            raise ValueError("its metrics are not those that were saved")
        return record

    @contextlib.contextmanager
    def _reading(self, epoch: int) -> Iterator[Any]:
        context = f"the checkpoint {self.folder / str(epoch)} is damaged"
        if earlier := [other for other in self.epochs() if other < epoch]:
            context += f" (move it away to go back to epoch {earlier[-1]})"
        # Orbax and TensorStore raise anything up to a bare Exception for a damaged file.
        with explained(context, Exception), self._manager(read_only=True) as manager:
            yield manager

    @contextlib.contextmanager
    def _manager(self, **options: Any) -> Iterator[ocp.CheckpointManager]:
        configured = ocp.CheckpointManagerOptions(
            create=False,
            enable_async_checkpointing=False,
            save_root_metadata=False,
            lightweight_initialize=True,
            **options,
        )
        with (
            _plainly_named(self.folder) as folder,
            ocp.CheckpointManager(folder, options=configured) as manager,
        ):
            yield manager


@contextlib.contextmanager
def _plainly_named(folder: Path) -> Iterator[Path]:
    """Orbax takes `[1]` in a path for a pattern, and then writes what it cannot read back."""
    if _PLAIN_PATH.fullmatch(folder.as_posix()):
        yield folder
        return
    with tempfile.TemporaryDirectory() as scratch:
        link = Path(scratch, "checkpoints")
        link.symlink_to(folder, target_is_directory=True)
        yield link


def _best(epochs: list[int], history: History) -> int:
    """Of equals, the one that has trained longest."""
    errors = {at: validation_error(row) for at, row in enumerate(history, start=1)}
    return min(sorted(epochs, reverse=True), key=lambda epoch: errors.get(epoch, math.inf))


def _by_path(tree: Any) -> dict[str, Any]:
    """Flattens a tree, so that no optimizer's containers need to be known to Orbax."""
    leaves = jax.tree.leaves_with_path(tree)
    return {jax.tree_util.keystr(path, simple=True, separator="."): leaf for path, leaf in leaves}


def _shapes(arrays: Any) -> dict[str, tuple[int, ...]]:
    return {path: tuple(array.shape) for path, array in arrays.items()}


def _checksum(arrays: dict[str, jax.Array]) -> int:
    return _crc({k: zlib.crc32(processes.to_host(arrays[k]).tobytes()) for k in sorted(arrays)})


def _crc(value: Any) -> int:
    return zlib.crc32(json.dumps(value, sort_keys=True).encode())
