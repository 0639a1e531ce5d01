"""Times both commands on a usual table and on larger ones, and measures their memory.

The network is small, so that reading and encoding the data show.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv

from benchmarks.results import table

_SMALL = ("--depth=1", "--units=8", "--pieces=2", "--optimizer=adam", "--epochs=1")
# Rows, columns of numbers, columns of text, and the values in each of those.
SIZES = {
    "100,000 × 32": (100_000, 30, 2, 10),
    "1,000,000 × 32": (1_000_000, 30, 2, 10),
    "100,000 × 320": (100_000, 300, 20, 10),
    "100,000 × 3, of 1,000 categories": (100_000, 0, 3, 1000),
}


def write_table(path: Path, rows: int, numbers: int, texts: int, values: int) -> None:
    random = np.random.default_rng(0)
    words = pa.array([f"level {at}" for at in range(values)])
    columns = {f"x{at}": random.normal(0, 50, rows).round(3) for at in range(numbers)}
    columns |= {f"t{at}": words.take(random.integers(0, values, rows)) for at in range(texts)}
    pyarrow.csv.write_csv(pa.table(columns | {"label": random.integers(0, 4, rows)}), path)


def cost(entry: str, *arguments: object) -> str:
    """A command's CPU seconds and peak memory, on Linux."""
    program = f"from optax_adasecant.training.cli import {entry}; exit({entry}())"
    command = [sys.executable, "-c", program, *map(str, arguments)]
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise subprocess.CalledProcessError(status, command)
    return f"{usage.ru_utime + usage.ru_stime:.0f} s, {usage.ru_maxrss * 1024 / 1e9:.2f} GB"


def main() -> None:
    rows = []
    for name, size in SIZES.items():
        with tempfile.TemporaryDirectory() as scratch:
            source, run = Path(scratch, "table.csv"), Path(scratch, "run")
            write_table(source, *size)
            train = cost("main", *_SMALL, "--dataset", source, "--label-column=label", "--out", run)
            rows.append([name, train, cost("predict_main", run, source)])
    print(table(["Rows × columns", "`adasecant-train`", "`adasecant-predict`"], rows, padding=""))


if __name__ == "__main__":
    main()
