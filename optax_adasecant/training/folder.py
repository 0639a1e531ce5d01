"""A run's folder: its settings, metrics, picture and checkpoints."""

import contextlib
import json
import os
from collections.abc import Iterator
from pathlib import Path

import filelock

from optax_adasecant.training.checkpoints import Checkpoints, History
from optax_adasecant.training.description import Description
from optax_adasecant.training.errors import TrainingError, explained
from optax_adasecant.training.paths import local_path, replace_file


class RunFolder:
    """The checkpoints are the record of a run. The metrics and the picture follow from them."""

    def __init__(self, path: str | Path) -> None:
        self.path = local_path(path)
        self.settings_file = self.path / "settings.json"
        self.metrics_file = self.path / "metrics.jsonl"
        self.picture_file = self.path / "learning_curve.png"
        self.answers_log = self.path / ".answers"
        self.checkpoints = Checkpoints(self.path / "checkpoints")

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        """Creates the folder and keeps other runs out. The lock goes when its process does."""
        lock = filelock.FileLock(self.path / ".lock", blocking=False)
        with explained(f"cannot use {self.path} as a run's folder", OSError):
            self.path.mkdir(parents=True, exist_ok=True)
            try:
                lock.acquire()
            except filelock.Timeout:
                raise TrainingError(f"{self.path} is in use by another run") from None
        try:
            yield
        finally:
            lock.release()

    def holds_run(self) -> bool:
        """Whether a new run would destroy anything. One that ended no epoch does not count."""
        if self.checkpoints.epochs() or any(
            map(os.path.lexists, (self.metrics_file, self.picture_file))
        ):
            return True
        try:
            self.read_description()
        except TrainingError:
            return os.path.lexists(self.settings_file)
        return False

    def check_can_continue(self, wanted: Description) -> None:
        """Raises unless training on here would give what an unbroken run of `wanted` gives."""
        stored = self.read_description()
        was, now = stored.settings.decisive(), wanted.settings.decisive()
        if changes := [f"{k} was {was[k]}, not {now[k]}" for k in was if was[k] != now[k]]:
            raise TrainingError(f"cannot resume {self.path}: {'; '.join(changes)}")
        if (stored.fingerprint, stored.classes) != (wanted.fingerprint, wanted.classes):
            raise TrainingError(f"cannot resume {self.path}: it was trained on other data")
        done = max(self.checkpoints.epochs(), default=0)
        if done > wanted.settings.epochs:
            raise TrainingError(
                f"cannot resume {self.path} with --epochs {wanted.settings.epochs}: "
                f"it has run {done} already"
            )
        if done == 0:
            raise TrainingError(f"cannot resume {self.path}: it has results but no checkpoint")

    def read_description(self) -> Description:
        file = self.settings_file
        with explained(f"cannot read {file}", OSError, ValueError, KeyError, TypeError):
            return Description.from_json(json.loads(file.read_bytes()), file)

    def write_description(self, description: Description) -> None:
        text = json.dumps(description.to_json(), indent=2)
        replace_file(self.settings_file, text.encode() + b"\n")

    def write_metrics(self, history: History) -> None:
        """Rewrites the whole file, so that a reader never finds half a line."""
        replace_file(self.metrics_file, "".join(json.dumps(row) + "\n" for row in history).encode())

    def write_picture(self, history: History, title: str) -> None:
        from optax_adasecant.training.plot import learning_curve_png  # Slow to import.

        replace_file(self.picture_file, learning_curve_png(history, title))
