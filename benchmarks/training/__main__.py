"""Races our optimizers on the command's default network, and times the reading of a table.

Times are the process's CPU seconds, so pin it to one core: `taskset -c 0 python -m ...`.
"""

import argparse
import functools
import math
import tempfile
import time
from pathlib import Path
from typing import Any

import jax
import numpy as np
import pyarrow as pa
import pyarrow.csv
from sklearn.datasets import make_classification

import optax_adasecant
from benchmarks.results import Results, origins_table, rounded, table, with_tables
from optax_adasecant.training.data import Dataset, load_dataset
from optax_adasecant.training.network import make_network
from optax_adasecant.training.placement import Placement
from optax_adasecant.training.settings import Settings
from optax_adasecant.training.trainer import Trainer

RESULTS = Path("runs", "training_benchmark.json")
OPTIMIZERS = ("adasecant", "block_adasecant", "matrix_adasecant")
# The epochs of each run, and the validation error that counts as good.
WORKLOADS = {"digits": (30, 0.04), "mnist": (5, 0.03), "table": (3, 0.15)}
# Its steps cost about three times as much, so this gives it about as long as the others.
EPOCHS_DIVIDED_BY = {"matrix_adasecant": 3}


def write_table(path: Path, rows: int = 100_000) -> None:
    """Thirty columns of numbers in various units, 1% of them missing, and two of text."""
    random_units: dict[str, Any] = {"scale": None, "shift": None}
    generated = make_classification(
        rows, 32, n_informative=12, n_classes=4, random_state=0, **random_units
    )
    values, labels = np.asarray(generated[0]), np.asarray(generated[1])
    gaps = np.random.default_rng(0).random(values.shape) < 0.01
    columns = {f"x{at}": pa.array(values[:, at].round(3), mask=gaps[:, at]) for at in range(30)}
    for at in (30, 31):
        deciles = np.digitize(values[:, at], np.quantile(values[:, at], np.arange(1, 10) / 10))
        columns[f"x{at}"] = pa.array(np.char.add("level ", deciles.astype(str)))
    pyarrow.csv.write_csv(pa.table(columns | {"label": labels}), path)


def curve(optimizer: str, data: Dataset, epochs: int) -> list[dict[str, float | None]]:
    """Each epoch's metrics, with the seconds since before the network was built and compiled."""
    jax.clear_caches()
    defaults, start = Settings().with_task("classification"), time.process_time()
    trainer = Trainer(
        functools.partial(make_network, data.features, len(data.classes), **defaults.network()),
        getattr(optax_adasecant, optimizer)(),
        (data.train, data.valid, data.test),
        Placement.create(),
        batch_size=defaults.batch_size,
        epochs=epochs,
        seed=defaults.seed,
        title=optimizer,
    )
    trainer.start()
    rows = (
        trainer.history[-1] | {"seconds": time.process_time() - start}
        for _ in trainer.remaining_epochs()
    )
    return [{name: rounded(value) for name, value in row.items()} for row in rows]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mnist", type=Path, required=True, help="a folder of MNIST's IDX files")
    parser.add_argument("--optimizers", nargs="+", choices=OPTIMIZERS, default=OPTIMIZERS)
    parser.add_argument("--again", action="store_true", help="first delete their saved runs")
    parser.add_argument("--page", type=Path, help="a Markdown page whose tables to replace")
    flags = parser.parse_args()
    jax.config.update("jax_enable_compilation_cache", False)
    saved = Results(RESULTS)
    if flags.again:
        saved.forget(lambda key: key.split()[0] in flags.optimizers)

    with tempfile.TemporaryDirectory() as scratch:
        write_table(path := Path(scratch, "table.csv"))
        start = time.process_time()
        datasets = {"table": load_dataset(path, label_column="label")}
        print(f"Reading the table took {time.process_time() - start:.1f} s")
    datasets |= {"digits": load_dataset(), "mnist": load_dataset(data_dir=flags.mnist)}

    def cell(optimizer: str, workload: str) -> str:
        epochs, good = WORKLOADS[workload]
        epochs = math.ceil(epochs / EPOCHS_DIVIDED_BY.get(optimizer, 1))
        run = functools.partial(curve, optimizer, datasets[workload], epochs)
        rows = saved.get(f"{optimizer} on {workload}", run)
        reached = next((f"{r['seconds']:.0f} s" for r in rows if r["valid_error"] <= good), "never")
        return f"{reached} ({min(row['valid_error'] for row in rows):.2%})"

    text = table(
        ["Optimizer", *(f"{name}, {good:.0%}" for name, (_, good) in WORKLOADS.items())],
        [[f"`{name}`", *(cell(name, w) for w in WORKLOADS)] for name in flags.optimizers],
        padding="",
    )
    origins = ((key.split()[0], origin) for key, origin in saved.origins.items())
    tables = {
        "race": text,
        "origins": origins_table(x for x in origins if x[0] in flags.optimizers),
    }
    print(*tables.values(), sep="\n\n")
    if flags.page:
        flags.page.write_text(with_tables(flags.page.read_text("utf-8"), tables), "utf-8")


if __name__ == "__main__":
    main()
