"""Which code made a result: the project's commit and the libraries' versions."""

import functools
import subprocess
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parents[1]
JAX_STACK = ("jax", "optax", "flax", "numpy")


class Origin(NamedTuple):
    commit: str
    versions: str


UNKNOWN = Origin("unknown", "unknown")


@functools.cache  # A process goes on running the code that it loaded, whatever is edited later.
def current_origin(libraries: tuple[str, ...] = JAX_STACK) -> Origin:
    return Origin(commit(ROOT), ", ".join(f"{name} {version(name)}" for name in libraries))


def commit(folder: Path) -> str:
    """The short hash, with "-dirty" if Python files differ. New results and pages do not count."""

    def git(*arguments: str) -> str:
        command = ["git", "--no-optional-locks", *arguments]
        return subprocess.check_output(command, cwd=folder, stderr=subprocess.DEVNULL, text=True)

    try:
        is_dirty = git("status", "--porcelain", "--", "*.py")
        return git("rev-parse", "--short", "HEAD").strip() + ("-dirty" if is_dirty else "")
    except (OSError, subprocess.CalledProcessError):
        return UNKNOWN.commit
