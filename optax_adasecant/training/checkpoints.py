"""Orbax checkpoints: a run's state and its metrics so far, saved as one atomic step."""

import contextlib
import json
import shutil
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jax
import orbax.checkpoint as ocp

from optax_adasecant.training import processes
from optax_adasecant.training.errors import explained
from optax_adasecant.training.formats import check_version, versioned
from optax_adasecant.training.loop import TrainState

History = list[dict[str, Any]]

# The one before the latest is there to fall back on.
_KEPT = 2


class Checkpoints:
    """A folder with a checkpoint for each of the last epochs, named by the epoch's number."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder.absolute()

    def epochs(self) -> list[int]:
        """The complete checkpoints, oldest first. Orbax gives one its name last of all."""
        return sorted(int(path.name) for path in self.folder.glob("*") if path.name.isdecimal())

    def save(self, state: TrainState, history: History) -> None:
        """Writes the checkpoint of epoch `len(history)`. Every process must call it."""
        trees = {name: _by_path(tree) for name, tree in state._asdict().items()}
        # Orbax restores a flipped bit in an array without complaint.
        checksums = {name: _checksum(tree) for name, tree in trees.items()}
        record = versioned(history=history, checksums=checksums | {"history": _crc(history)})
        # Orbax refuses an empty tree, which is the state of plain SGD.
        items = {name: ocp.args.StandardSave(tree) for name, tree in trees.items() if tree}
        path = self.folder / str(len(history))
        with explained(f"cannot write the checkpoint {path}", Exception), _checkpointer() as orbax:
            orbax.save(path, ocp.args.Composite(record=ocp.args.JsonSave(record), **items))

    def prune(self) -> None:
        """Removes older checkpoints and what interrupted saves left."""
        with explained(f"cannot tidy {self.folder}", OSError):
            for epoch in self.epochs()[:-_KEPT]:
                # Renamed first, so that a half-removed checkpoint never passes for a whole one.
                (self.folder / str(epoch)).rename(self.folder / f"{epoch}.pruned")
            for pattern in ("*.pruned", f"*{ocp.utils.TMP_DIR_SUFFIX}*"):
                for path in self.folder.glob(pattern):
                    shutil.rmtree(path)

    def restore(self, epoch: int, like: TrainState) -> tuple[TrainState, History]:
        """Reads a checkpoint onto the devices where `like` lies. Empty parts of it are skipped."""
        path = self.folder / str(epoch)
        with self._reading(epoch), _checkpointer() as orbax:
            record = orbax.restore(path, ocp.args.Composite(record=ocp.args.JsonRestore())).record
            check_version(record, f"the checkpoint {path}")

            def restore_part(name: str, template: Any) -> Any:
                targets = _by_path(template)
                if not targets:
                    return template
                request = ocp.args.Composite(**{name: ocp.args.StandardRestore(targets)})
                arrays = orbax.restore(path, request)[name]
                if _checksum(arrays) != record["checksums"][name]:
                    raise ValueError(f"the checksum of its {name} is wrong")
                return jax.tree.unflatten(jax.tree.structure(template), map(arrays.get, targets))

            history = record["history"]
            if _crc(history) != record["checksums"]["history"] or len(history) != epoch:
                raise ValueError("its metrics are not those that were saved")
            return TrainState(*map(restore_part, like._fields, like)), history

    @contextlib.contextmanager
    def _reading(self, epoch: int) -> Iterator[None]:
        context = f"the checkpoint {self.folder / str(epoch)} is damaged"
        if earlier := [other for other in self.epochs() if other < epoch]:
            context += f" (move it away to go back to epoch {earlier[-1]})"
        # Orbax and TensorStore raise anything up to a bare Exception for a damaged file.
        with explained(context, Exception):
            yield


def _checkpointer() -> contextlib.closing[ocp.Checkpointer]:
    return contextlib.closing(ocp.Checkpointer(ocp.CompositeCheckpointHandler()))


def _by_path(tree: Any) -> dict[str, Any]:
    """Flattens a tree, so that no optimizer's containers need to be known to Orbax."""
    leaves = jax.tree.leaves_with_path(tree)
    return {jax.tree_util.keystr(path, simple=True, separator="."): leaf for path, leaf in leaves}


def _checksum(arrays: dict[str, jax.Array]) -> int:
    return _crc({k: zlib.crc32(processes.to_host(arrays[k]).tobytes()) for k in sorted(arrays)})


def _crc(value: Any) -> int:
    return zlib.crc32(json.dumps(value, sort_keys=True).encode())
