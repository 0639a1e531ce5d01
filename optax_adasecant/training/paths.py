"""Paths as users type them, and files that are written whole or not at all."""

import contextlib
import os
import re
from pathlib import Path

from optax_adasecant.training.errors import TrainingError, explained


def local_path(given: str | Path) -> Path:
    """An absolute path with no link and no `..`, which every library then reads alike."""
    # `Path` has already made one slash of the two, if it was handed the address.
    if re.match(r"[A-Za-z][\w+.-]+:/", os.fspath(given)):
        raise TrainingError(f"{given} is an address; name a path on a local or mounted disk")
    with explained(f"cannot use the path {given}", OSError, RuntimeError, ValueError):
        return Path(given).expanduser().resolve()


def replace_file(path: Path, content: bytes | memoryview) -> None:
    """Leaves the old file or the new one, whenever the process dies or the disk fills."""
    partial = path.with_name(f".{path.name}.partial")
    with explained(f"cannot write {path}", OSError):
        try:
            with partial.open("wb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            partial.replace(path)
        finally:
            with contextlib.suppress(OSError):
                partial.unlink()
