import json
import os
import re
import shutil
import subprocess
import sys
import types

import numpy as np
import pytest
from PIL import Image

from optax_adasecant.training.cli import main
from optax_adasecant.training.optimizers import DEFAULT_OPTIMIZER
from optax_adasecant.training.plot import learning_curve_png
from optax_adasecant.training.predict import load_classifier
from tests.training.support import SCRIPT, blobs, contents, finish, losses, metrics, run


@pytest.mark.slow
def test_no_flags_trains_on_the_digits(launch):
    summary = finish(launch())
    assert float(summary.partition("validation error ")[2].partition("%")[0]) < 6


@pytest.mark.slow
@pytest.mark.skipif("ADASECANT_MNIST_DIR" not in os.environ, reason="ADASECANT_MNIST_DIR is unset")
def test_five_epochs_of_mnist(tmp_path):
    folder = os.environ["ADASECANT_MNIST_DIR"]
    paper = "--dataset=mnist", "--optimizer=adasecant", "--epochs=5"
    run(*paper, "--data-dir", folder, "--out", tmp_path)
    assert metrics(tmp_path)[-1]["train_nll"] <= 0.07
    assert metrics(tmp_path)[-1]["valid_error"] <= 0.03


def test_a_run_leaves_results_and_a_model_that_predicts(small, tmp_path, capfd):
    names = np.array(["cat", "dog", "eel"])
    data = {name: names[a] if name[0] == "y" else a for name, a in blobs().items()}
    np.savez(tmp_path / "pets.npz", **data)
    out = tmp_path / "new" / "run"
    run(*small, "--dataset", tmp_path / "pets.npz", "--epochs=4", "--out", out)
    report, log = capfd.readouterr()
    assert "The task is classification: 'cat', 'dog', 'eel'" in report
    assert re.findall(r"epoch (\d)/4: training NLL .*%\n", log) == list("1234")
    assert (log.count("\n"), log.count("\r")) == (4, 0)

    rows = [json.loads(line) for line in (out / "metrics.jsonl").read_text().splitlines()]
    assert list(rows[0]) == ["epoch", "train_nll", "valid_error", "test_error", "seconds"]
    assert [row["epoch"] for row in rows] == [1, 2, 3, 4]
    assert rows[-1]["train_nll"] < rows[0]["train_nll"]
    stored = json.loads((out / "settings.json").read_text())
    assert (stored["format_version"], stored["settings"]["optimizer"]) == (3, DEFAULT_OPTIMIZER)
    with Image.open(out / "learning_curve.png") as picture:
        assert picture.format == "PNG"

    classifier = load_classifier(out, "latest")
    assert np.mean(classifier.predict(data["x_test"]) != data["y_test"]) == rows[-1]["test_error"]
    likelihoods = classifier.probabilities(data["x_train"])[range(100), blobs()["y_train"][:100]]
    assert -np.log(likelihoods).mean() == pytest.approx(rows[-1]["train_nll"], rel=1e-5)
    assert classifier.predict(data["x_test"][:0]).shape == (0,)
    with pytest.raises(ValueError, match="rows of 16 values"):
        classifier.predict(data["x_test"][0])


def test_bfloat16_is_close_to_float32(small, tmp_path):
    for dtype in ("float32", "bfloat16"):
        run(*small, "--optimizer=sgd", "--epochs=2", "--dtype", dtype, "--out", tmp_path / dtype)
    assert losses(tmp_path / "bfloat16") != losses(tmp_path / "float32")
    assert losses(tmp_path / "bfloat16") == pytest.approx(losses(tmp_path / "float32"), rel=0.01)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--epochs 0", "--epochs must be at least 1"),
        ("--epochs many", "--epochs"),
        ("--epochs", "--epochs"),
        ("--epoch 3", "--epoch"),
        ("--batch-size -1", "--batch-size must be"),
        ("--hidden-dropout 1", "--hidden-dropout must be"),
        ("--learning-rate nan", "--learning-rate must be"),
        ("--learning-rate fast", "--learning-rate"),
        ("--learning-rate 1e99", "--learning-rate must be"),
        ("--max-column-norm 0", "--max-column-norm must be"),
        ("--seed 4294967296", "--seed must be"),
        ("--depth 1000000000", "--depth must be at most"),
        ("--units 1000000000", "more than the limit"),
        ("--optimizer adma", "adma"),
        ("--dataset mnsit", "unknown data set 'mnsit'"),
        ("--dataset absent.npz", "absent.npz as an .npz file: No such file"),
        ("--dataset mnist --data-dir absent", "absent is not a folder"),
        ("--label-column kind", "are for a table"),
        ("--column-types age=real", "--column-types must be NAME=TYPE"),
        ("--encoding klingon", "unknown encoding: klingon"),
        ("--data-dir .", "--data-dir does not apply"),
        ("--num-processes 2", "--coordinator"),
        ("--process-id 1", "--process-id"),
        ("--num-processes 2 --coordinator 127.0.0.1", "HOST:PORT"),
    ],
)
def test_an_impossible_flag_gets_one_line(small, refusal, tmp_path, monkeypatch, flags, cause):
    monkeypatch.setenv("TFDS_DATA_DIR", str(tmp_path))
    assert cause in refusal(*small, "--out", tmp_path / "run", *flags.split())
    assert not (tmp_path / "run").exists()


def test_a_network_that_would_exhaust_memory_is_refused(small, refusal, monkeypatch):
    monkeypatch.setattr("psutil.virtual_memory", lambda: types.SimpleNamespace(total=2**30))
    assert "GiB of memory, but there are 1.0" in refusal(*small, "--depth=2", "--units=5000")


@pytest.mark.parametrize(
    ("groups", "file"),
    [("0::/pod/box", "pod/memory.max"), ("4:memory:/box\n0::/", "memory/memory.limit_in_bytes")],
)
def test_a_container_limits_the_memory(small, refusal, tmp_path, monkeypatch, groups, file):
    (tmp_path / "pod" / "box").mkdir(parents=True)
    (tmp_path / "memory").mkdir()
    (tmp_path / "pod" / "box" / "memory.max").write_text("max\n")
    (tmp_path / file).write_text("10000\n")
    (tmp_path / "own").write_text(groups)
    monkeypatch.setattr("optax_adasecant.training.memory._GROUPS", tmp_path)
    monkeypatch.setattr("optax_adasecant.training.memory._OWN_GROUPS", tmp_path / "own")
    assert re.search("x_train in .* GiB of memory, but there are 0.0", refusal(*small))


def test_resume_needs_a_folder(refusal):
    assert "--resume needs --out" in refusal("--resume")


@pytest.mark.parametrize("name", ["metrics.jsonl", "settings.json", "learning_curve.png"])
def test_nothing_is_overwritten(small, refusal, tmp_path, name):
    shutil.copy(__file__, tmp_path / name)
    before = contents(tmp_path)
    assert "holds an earlier run" in refusal(*small, "--out", tmp_path)
    assert "settings.json" in refusal(*small, "--out", tmp_path, "--resume")
    assert "as a run's folder" in refusal(*small, "--out", tmp_path / name)
    assert contents(tmp_path) == before


def test_help(capsys):
    with pytest.raises(SystemExit, match="0"):
        main(["--help"])
    assert "--optimizer" in capsys.readouterr().out


def test_the_flags_need_no_slow_import():
    program = """
import sys
from optax_adasecant.training.cli import main
assert main(["--epochs=0"]) == 1
assert not {"jax", "numpy", "flax", "orbax", "pyarrow"} & sys.modules.keys()
"""
    subprocess.run([sys.executable, "-c", program], cwd=SCRIPT.parents[1], check=True)


def test_a_missing_extra_is_named(refusal, monkeypatch):
    monkeypatch.delitem(sys.modules, "optax_adasecant.training.run", raising=False)
    monkeypatch.delitem(sys.modules, "optax_adasecant.training.folder")
    monkeypatch.setitem(sys.modules, "filelock", None)
    assert "install optax-adasecant[train]" in refusal()


def test_a_file_name_in_the_picture_stays_text():
    row = {"epoch": 1, "train_nll": 0.0, "valid_error": 0.0, "test_error": 0.0}
    assert learning_curve_png([row], "$\\oops{$ \udcff.npz").startswith(b"\x89PNG")
