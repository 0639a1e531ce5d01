"""The command, and that the manual shows the saved results."""

import math
import os
import shutil
from pathlib import Path

import pytest

from benchmarks.paper import claims, tables
from benchmarks.paper.cli import main
from benchmarks.paper.presets import PRESETS
from benchmarks.paper.runs import Point

DOCS = Path(__file__).parents[2] / "docs"
MNIST = os.environ.get("ADASECANT_MNIST_DIR")


def pictures(folder):
    return sorted(path.name for path in folder.glob("paper_*.png"))


def test_the_manual_shows_what_the_saved_results_give(tmp_path):
    for path in PRESETS["one-core"].results.glob("*.json"):
        shutil.copy(path, tmp_path)
    manual = DOCS / "results/paper.md"
    page = shutil.copy(manual, tmp_path)
    assert main(["--preset", "one-core", "--out", str(tmp_path), "--page", page]) == 0
    assert Path(page).read_text("utf-8") == manual.read_text("utf-8")
    assert pictures(tmp_path) == pictures(DOCS / "images")


@pytest.mark.parametrize(
    ("origin", "flags", "message"),
    [
        ("{}", [], "pass --mnist"),
        ("{}", ["--mnist", "no-such-folder"], "no-such-folder is not a folder"),
        ("{}", ["--experiments", "shalow"], "unknown: shalow"),
        ("{}", ["--adasecant-epochs", "0"], "must be at least 1"),
        ('{"rows": ', [], "cannot read the results in"),
    ],
)
def test_a_mistake_gets_one_line(origin, flags, message, tmp_path, capsys):
    (tmp_path / "origin.json").write_text(origin)
    assert main(["--out", str(tmp_path), *flags]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line


def test_epochs_to_a_loss_are_interpolated_in_its_logarithm():
    curve = [Point(10, 1e-1, 0, 0), Point(30, 1e-3, 0, 0)]
    epochs = [tables.epochs_to(curve, nll) for nll in (1, 1e-2, 1e-4)]
    assert epochs == pytest.approx([10, 20, math.inf])


def test_jitter_measures_the_zigzag_and_not_the_trend():
    def curve(zigzag):
        return [Point(t, math.exp(zigzag * (-1) ** t) / t, 0, 0) for t in range(1, 41)]

    assert claims.jitter(curve(0)) == pytest.approx(0, abs=1e-9)
    assert claims.jitter(curve(0.1)) == pytest.approx(0.1, rel=0.05)


@pytest.mark.slow
@pytest.mark.skipif(not MNIST, reason="set ADASECANT_MNIST_DIR")
def test_the_quick_preset_draws_every_figure(tmp_path, capsys):
    assert main(["--mnist", str(MNIST), "--out", str(tmp_path)]) == 0
    assert "Not run." not in capsys.readouterr().out
    assert pictures(tmp_path) == ["paper_clock.png", "paper_deep.png", "paper_shallow.png"]
