"""Refuses work that the kernel would end by killing the process, with no message."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

import psutil

from optax_adasecant.training.errors import TrainingError

_OWN_GROUPS = Path("/proc/self/cgroup")
_GROUPS = Path("/sys/fs/cgroup")
# By a control group's controller, which is empty in version 2.
_LIMIT_FILES = {"": "memory.max", "memory": "memory.limit_in_bytes"}


def check_memory(needed: int, subject: object, advice: str) -> None:
    """Raises if `needed` bytes exceed the machine's memory, or its container's."""
    available = min([psutil.virtual_memory().total, *_container_limits()])
    if needed > available:
        raise TrainingError(
            f"{subject} would take {needed / 2**30:.1f} GiB of memory, "
            f"but there are {available / 2**30:.1f}; {advice}"
        )


def _container_limits() -> Iterator[int]:
    """The limits of this process's control group and of those above it, which psutil omits."""
    for line in _OWN_GROUPS.read_text().splitlines() if _OWN_GROUPS.exists() else []:
        _, controller, group = line.split(":", 2)
        own = Path(group.lstrip("/"))
        for folder in (own, *own.parents) if controller in _LIMIT_FILES else ():
            with contextlib.suppress(OSError, ValueError):  # No such file, or "max".
                yield int((_GROUPS / controller / folder / _LIMIT_FILES[controller]).read_text())
