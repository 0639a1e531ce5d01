import json
import os
import re
import subprocess
import sys

import jax
import numpy as np
import pytest
from jax.experimental.compilation_cache import compilation_cache

from optax_adasecant.training.cli import main, predict_main
from optax_adasecant.training.data import load_dataset
from tests.training.support import SCRIPT, blobs


@pytest.fixture(scope="session")
def compiled(tmp_path_factory):
    return tmp_path_factory.mktemp("compiled")


@pytest.fixture(scope="module", autouse=True)
def reuse_compiled_programs(compiled):
    """Each run builds its jitted functions anew, and compiling is most of a small run's time."""
    options = {
        "jax_compilation_cache_dir": str(compiled),
        "jax_persistent_cache_min_compile_time_secs": 0,
    }
    before = {name: getattr(jax.config, name) for name in options}

    def configure(values):
        for name, value in values.items():
            jax.config.update(name, value)
        compilation_cache.reset_cache()

    configure(options)
    yield
    configure(before)


@pytest.fixture(scope="module", autouse=True)
def skip_drawing(request):
    """Curves are slow to draw, so only the commands' own tests draw them."""
    with pytest.MonkeyPatch.context() as patch:
        if request.path.name not in ("test_cli.py", "test_predict.py"):
            patch.setattr("optax_adasecant.training.plot.learning_curve_png", as_text)
        yield


def as_text(*arguments):
    return json.dumps(arguments, sort_keys=True).encode()


@pytest.fixture(autouse=True)
def keep_the_unraisable_hook(monkeypatch):
    """The command replaces it for good."""
    monkeypatch.setattr(sys, "unraisablehook", sys.unraisablehook)


@pytest.fixture(scope="session")
def small(tmp_path_factory):
    """Flags for a small network on small data."""
    path = tmp_path_factory.mktemp("data") / "blobs.npz"
    np.savez(path, **blobs())
    return f"--dataset={path}", "--depth=1", "--units=8", "--pieces=2", "--batch-size=20"


@pytest.fixture
def from_npz(tmp_path):
    def load(arrays, save=np.savez, **options):
        save(tmp_path / "data.npz", **arrays)
        return load_dataset(str(tmp_path / "data.npz"), **options)

    return load


@pytest.fixture
def refusal(capfd):
    """Runs the command, checks that it fails with one line, and returns that line."""

    def refuse(*flags, command="train"):
        capfd.readouterr()
        assert {"train": main, "predict": predict_main}[command](list(map(str, flags))) == 1
        output = capfd.readouterr().err.splitlines()
        (line,) = (line for line in output if not re.search(r", epoch \d+/", line))
        assert line.startswith(f"adasecant-{command}: error: ")
        return line

    return refuse


@pytest.fixture
def environment(compiled):
    """For a process with one device."""
    return {
        "JAX_PLATFORMS": "cpu",
        "JAX_NUM_CPU_DEVICES": "1",
        "JAX_COMPILATION_CACHE_DIR": str(compiled),
        "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
    }


@pytest.fixture
def launch(environment):
    """Starts the command as a process, and kills any that a test leaves behind."""
    started = []

    def start(*flags, **variables):
        command = [sys.executable, SCRIPT, *map(str, flags)]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        started.append(
            subprocess.Popen(command, env=os.environ | environment | variables, text=True, **pipes)
        )
        return started[-1]

    yield start
    for process in started:
        with process:
            process.kill()
