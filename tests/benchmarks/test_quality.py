import numpy as np
import pytest

from benchmarks.quality import cli, models, sweep
from benchmarks.quality.scores import Score, Scores
from benchmarks.quality.task import Rows, Task, Trainer, squared_error
from benchmarks.quality.workloads import WORKLOADS


@pytest.mark.parametrize("best", [-9, -5, -4, 0])
def test_the_grid_grows_until_its_best_rate_is_inside(best):
    tried = set()

    def run(notch, seed):
        tried.add(notch)
        return [None if notch > 0 else abs(notch - best)]

    assert sweep.tune(run, centre=-4, radius=1) == best
    assert {best - 1, best + 1} <= tried


def test_a_lucky_first_seed_does_not_win():
    losses = {(0, 0): 0.1, (0, 1): 5, (0, 2): 5}
    assert (
        sweep.tune(lambda notch, seed: [losses.get((notch, seed), abs(notch - 1) + 1)], 0, 2) == 1
    )


def test_scores():
    score = Score(np.array([[4, 2, 1, 1], [4, 4, 3, 5], [4, 3, 2, 3]]), None, 1, [])
    assert (score.loss, score.diverged) == (3, 1)
    assert (score.share_to_reach(3), score.share_to_reach(1)) == (0.5, None)


def test_a_run_is_saved_skipped_and_reported(tmp_path, monkeypatch, capsys):
    def line(sources):
        """A line"""
        x = np.linspace(-1, 1, 16, dtype=np.float32)[:, None]
        model = lambda rngs: models.Mlp((1, 1), rngs)  # noqa: E731
        return Task(model, Rows(x, 2 * x + x**2), None, 40, 4, squared_error, checkpoints=2)

    monkeypatch.setitem(WORKLOADS, "line", line)
    flags = ["run", "--workloads", "line", "--methods", "nadamw", "block", f"--results={tmp_path}"]
    assert cli.main(flags) == 0
    assert Scores(tmp_path).get("line", "nadamw").rates_tried >= 5
    assert Scores(tmp_path).ratio("line", "block") > 0

    monkeypatch.delattr(Trainer, "__call__")
    assert cli.main(flags) == 0
    assert cli.main(["report", f"--results={tmp_path}"]) == 0
    assert "| `line` | A line |" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("flags", "cause"), [(["--methods", "adamm"], "adamm"), (["--mnist", "nowhere"], "nowhere")]
)
def test_bad_input_gets_one_line(flags, cause, tmp_path, capsys):
    assert cli.main(["run", *flags, f"--results={tmp_path}"]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert cause in line
