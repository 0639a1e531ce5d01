"""Run folders of format 2 open, predict the same and resume.

The archive holds the folders that the last release of that format wrote, less their pictures. In
`data/` are their data and that release's answers, and in `expected.json` what it reached one epoch
later. Never write it again with a later release.
"""

import json
import shutil
import tarfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_digits

from optax_adasecant.training.cli import predict_main
from optax_adasecant.training.predict import load_classifier
from tests.training.support import losses, metrics, run

OPTIMIZERS = ["adasecant", "block_adasecant", "matrix_adasecant"]
# `misread.csv` has columns and labels that a new run would read otherwise.
SOURCES = ["table.csv", "misread.csv", "european.csv", "table.parquet", "pictures", "arrays.npz"]


@pytest.fixture
def expected(tmp_path):
    with tarfile.open(Path(__file__).with_name("runs_format_2.tar.xz")) as archive:
        archive.extractall(tmp_path, filter="data")
    return json.loads((tmp_path / "expected.json").read_text())


@pytest.mark.parametrize("name", OPTIMIZERS)
def test_it_predicts_what_it_did(expected, tmp_path, name):
    classifier, images = load_classifier(tmp_path / name, "latest"), load_digits().images[:80]
    assert "".join(map(str, classifier.predict(images))) == expected[name]["predictions"]
    np.testing.assert_allclose(
        classifier.probabilities(images)[0], expected[name]["first_probabilities"], atol=1e-6
    )


@pytest.mark.parametrize("name", OPTIMIZERS)
def test_it_resumes_with_its_own_optimizer(expected, tmp_path, name):
    out = tmp_path / name
    before = metrics(out)
    run("--out", out, "--resume", "--epochs=3")
    assert metrics(out)[:2] == before
    assert json.loads((out / "settings.json").read_text())["settings"]["optimizer"] == name
    if name == "adasecant":
        assert losses(out)[2] == pytest.approx(expected[name]["next_train_nll"], rel=1e-3)
    else:  # Their rule has been replaced, so the loss goes on falling along another path.
        assert losses(out)[2] < 0.95 * losses(out)[1]


@pytest.mark.parametrize("name", SOURCES)
def test_it_reads_its_data_as_it_did(expected, tmp_path, name):
    out, source, answers = tmp_path / name, tmp_path / "data" / name, tmp_path / "answers.csv"
    then = pd.read_csv(shutil.copy(source.with_name(f"{name}.answers.csv"), answers))
    assert predict_main([str(out), str(source), "--out", str(answers)]) == 0
    pd.testing.assert_frame_equal(pd.read_csv(answers), then, rtol=0, atol=1e-6)

    run("--out", out, "--resume", "--epochs=2", "--dataset", source)
    if name == "misread.csv":  # Its labels must stay as they were in today's format too.
        run("--out", out, "--resume")
    assert losses(out)[1] == pytest.approx(expected[name]["next_train_nll"], rel=1e-5)


def test_text_that_was_stored_garbled_still_matches(expected, tmp_path):
    """That release read some UTF-8 files as Windows-1252."""
    out, file = tmp_path / "table.csv", tmp_path / "table.csv" / "settings.json"
    file.write_text(file.read_text().replace(r"\u00e9", r"\u00c3\u00a9"))
    run("--out", out, "--resume", "--epochs=2", "--dataset", tmp_path / "data" / "table.csv")
    assert losses(out)[1] == pytest.approx(expected["table.csv"]["next_train_nll"], rel=1e-5)
