"""Compiles this folder's optional C++ kernels for the CPU at hand, and hands them to XLA."""

import ctypes
import functools
import subprocess
import tempfile
from pathlib import Path

import jax

from optax_adasecant.training.errors import TrainingError, explained

_COMPILER = ("c++", "-std=c++17", "-shared", "-fPIC", "-O3", "-march=native")
# These let the loops vectorise. None reorders arithmetic.
_FLOATS = ("-ffp-contract=fast", "-fno-math-errno", "-fno-trapping-math", "-fopenmp-simd")


@functools.cache
def load(name: str) -> str:
    """Builds `<name>.cc`. Returns the target to give `jax.ffi.ffi_call`."""
    if jax.default_backend() != "cpu":
        raise TrainingError(f"--{name} is for CPUs only")
    source = Path(__file__).with_name(f"{name}.cc")
    with tempfile.TemporaryDirectory() as folder:
        path = f"{folder}/{name}.so"
        command = [*_COMPILER, *_FLOATS, "-isystem", jax.ffi.include_dir(), source, "-o", path]
        with explained(f"--{name} needs a C++17 compiler", OSError, subprocess.SubprocessError):
            subprocess.run(command, check=True)
        library = ctypes.CDLL(path)
    target = f"paper_{name}"
    jax.ffi.register_ffi_target(target, jax.ffi.pycapsule(library.Kernel), platform="cpu")
    return target
