import shutil
from pathlib import Path

import jax
import numpy as np
import optax
import pytest

from benchmarks.ablation import suite as ablation
from benchmarks.ablation import switches
from benchmarks.results import Results, with_tables
from benchmarks.safety import suite as safety
from benchmarks.safety.loop import train
from benchmarks.speed import cases, race, suite, timing
from optax_adasecant import block_adasecant


def test_memory_is_counted_in_parameter_sized_arrays():
    found = timing.compare(cases.bare_update([(100, 100)]), {"adam": optax.adam(1e-3)}, rounds=1)
    assert found["adam"]["state_arrays"] == pytest.approx(2, abs=1e-3)


def test_a_refresh_is_shared_out_among_the_steps_between():
    times = [9, 1, 1, 1, 105, 1, 1, 1, 5, 1]
    assert timing.usual_seconds(times, refreshes=True) == 1 + 4 / 4 + 100 / 100
    assert timing.usual_seconds(times, refreshes=False) == 1


def test_the_crossing_is_interpolated_and_a_miss_is_a_miss():
    curves = {"nadamw": ([5, 10], [4, 2]), "quick": ([2, 4], [3, 1]), "slow": ([1, 2], [5, 3])}
    assert [race.time_to_baseline(curves, name) for name in curves] == [1, 0.3, None]


def test_the_page_shows_the_saved_results():
    text = (suite.DOCS / "results" / "speed.md").read_text("utf-8")
    assert text == with_tables(text, suite.tables(Path(suite.__file__).parent / "results/cpu.json"))


def test_the_gpu_page_does_too():
    text = (suite.DOCS / "results" / "gpu.md").read_text("utf-8")
    tables = suite.tables(Path(suite.__file__).parent / "results/h100.json")
    assert text == with_tables(text, {name: tables[name] for name in ("race", "update", "origins")})


def test_the_safety_page_does_too():
    text = safety.PAGE.read_text("utf-8")
    assert text == with_tables(text, safety.tables(safety.RESULTS))


def test_again_times_only_the_chosen_cases(tmp_path, monkeypatch):
    saved = Results(Path(shutil.copy(Path(suite.__file__).parent / "results/cpu.json", tmp_path)))
    before = saved.entries
    monkeypatch.setitem(suite.COSTS, "Maxout step", lambda: before["1,000 leaves"])
    suite.main(saved.path, only=("Maxout step",))
    assert saved.entries == before
    suite.main(saved.path, only=("Maxout step",), again=True)
    assert saved.entries == before | {"Maxout step": before["1,000 leaves"]}


def test_again_forgets_only_the_named_optimizers_trials(tmp_path, monkeypatch):
    saved = Results(Path(shutil.copy(safety.RESULTS, tmp_path)))
    monkeypatch.setattr(safety, "measure", lambda *_: [])
    safety.main(optimizers=("adam",), again=True, results=saved.path)
    assert {key.split(",")[0] for key in saved.entries} == set(safety.OURS)


def test_the_ablation_page_does_too():
    text = ablation.PAGE.read_text("utf-8")
    assert text == with_tables(text, ablation.tables(ablation.RESULTS))


def test_a_switch_turns_off_its_own_mechanism_alone(monkeypatch):
    def run(optimizer):
        return train(optimizer, lambda w, *_: ((w - 1) ** 2).sum(), np.full(6, 0.1, "f"), 30).params

    switched = jax.jit(lambda choice: run(switches.without(block_adasecant(), choice)))
    whole, unpushed = switched(-1), switched(list(switches.SWITCHES).index("The push"))
    np.testing.assert_allclose(whole, run(block_adasecant()), rtol=1e-5)
    monkeypatch.setattr(switches.rule, "PUSH", 0)
    jax.clear_caches()
    np.testing.assert_allclose(unpushed, run(block_adasecant()), rtol=1e-5)
    jax.clear_caches()
    assert unpushed[0] < 0.99 * whole[0]
