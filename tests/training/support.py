"""Small data, and ways to run the command and to look at what it leaves."""

import json
import socket
import struct
import time
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

from optax_adasecant.training.cli import main

SCRIPT = Path(__file__).parents[2] / "scripts" / "train.py"
PATIENCE = 300


def blobs(rows=120, test_rows=31):
    """4 × 4 images in Keras's layout, in which the class decides which row is bright."""
    random = np.random.default_rng(0)
    labels = np.arange(rows + test_rows) % 3
    images = random.integers(0, 200, (len(labels), 4, 4), dtype=np.uint8)
    images[np.arange(len(labels)), labels] = 255
    return {
        "x_train": images[:rows],
        "y_train": labels[:rows],
        "x_test": images[rows:],
        "y_test": labels[rows:],
    }


def idx_bytes(array):
    return struct.pack(f">HBB{array.ndim}I", 0, 8, array.ndim, *array.shape) + bytes(
        array.astype(np.uint8)
    )


def idx_files():
    """The contents of `blobs` as IDX files, by name."""
    names = ("train-images-idx3", "train-labels-idx1", "t10k-images-idx3", "t10k-labels-idx1")
    return {f"{n}-ubyte": idx_bytes(a) for n, a in zip(names, blobs().values(), strict=True)}


def run(*flags):
    assert main([str(flag) for flag in flags]) == 0


def finish(process):
    """Waits for a launched command to succeed, and returns what it printed."""
    output, errors = process.communicate(timeout=PATIENCE)
    assert process.returncode == 0, errors
    return output


def running(process):
    return lambda: process.poll() is None


def wait_for(condition, is_alive):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert is_alive()
        assert time.monotonic() < deadline
        time.sleep(0.002)


def metrics(folder):
    """Every line of metrics.jsonl, less the timings."""
    rows = [json.loads(line) for line in (folder / "metrics.jsonl").read_text().splitlines()]
    return [{name: value for name, value in row.items() if name != "seconds"} for row in rows]


def losses(folder):
    return [row["train_nll"] for row in metrics(folder)]


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and path.name != ".lock")
    return {path: path.read_bytes() for path in files}


def closed_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def survey(rows=600):
    """Whole numbers under 256: age and weight, which say nothing, and answers that decide."""
    random = np.random.RandomState(0)
    answers = random.randint(0, 2, (rows, 4))
    inputs = np.column_stack([random.randint(18, 90, rows), random.randint(45, 250, rows), answers])
    labels, cut = answers[:, 0] ^ answers[:, 1], rows * 5 // 6
    return {
        "x_train": inputs[:cut],
        "y_train": labels[:cut],
        "x_test": inputs[cut:],
        "y_test": labels[cut:],
    }


def animals(rows=120):
    """A table with text labels, a text column and missing cells."""
    random = np.random.default_rng(0)
    kinds = np.arange(rows) % 3
    frame = pd.DataFrame(
        {
            "weight": (1000 * (kinds + 1) + random.normal(0, 100, rows)).round(2),
            "kind": np.array(["cat", "dog", "élan"])[kinds],
            "age": random.integers(1, 20, rows).astype(float),
            "coat": random.choice(["black", "red, long", "white"], rows),
            "tame": random.random(rows) < 0.5,
            "speed": (kinds + random.normal(0, 0.2, rows)).round(3),
        }
    )
    frame.loc[3::17, "age"] = np.nan
    frame.loc[5::19, "coat"] = None
    return frame


def save_pictures(folder, names=("cat", "dog", "eel"), split="train"):
    """Writes `blobs` as a subfolder of PNG files for each class."""
    arrays = blobs()
    for row, (image, label) in enumerate(
        zip(arrays[f"x_{split}"], arrays[f"y_{split}"], strict=True)
    ):
        (folder / names[label]).mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(folder / names[label] / f"{row:03}.png")
    return folder
