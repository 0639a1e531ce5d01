import json
import multiprocessing
import random
import resource
import shutil
import signal
import sys
import time
from pathlib import Path

import jax.numpy as jnp
import numpy as np
import optax
import pytest

from optax_adasecant.training import formats
from optax_adasecant.training.cli import predict_main
from optax_adasecant.training.predict import load_classifier
from optax_adasecant.training.run import train
from optax_adasecant.training.settings import Settings
from tests.training.support import (
    PATIENCE,
    animals,
    blobs,
    contents,
    idx_files,
    metrics,
    run,
    running,
    wait_for,
)


@pytest.fixture(scope="module")
def flags(small):
    # The folder's logic is the same for any optimizer, and this one compiles quickly.
    return *small, "--optimizer=adam"


@pytest.fixture(scope="module")
def unbroken(flags, tmp_path_factory):
    out = tmp_path_factory.mktemp("unbroken")
    run(*flags, "--epochs=3", "--out", out)
    return out


@pytest.fixture
def copy(unbroken, tmp_path):
    return shutil.copytree(unbroken, tmp_path / "copy")


def saved_epochs(out):
    return sorted(int(path.name) for path in out.glob("checkpoints/*") if path.name.isdecimal())


def is_saving(out):
    return any(out.glob("checkpoints/*tmp*"))


@pytest.mark.parametrize("optimizer", ["adasecant", "block_adasecant", "matrix_adasecant", "sgd"])
def test_an_extended_run_equals_an_unbroken_one(small, tmp_path, optimizer):
    run(*small, "--optimizer", optimizer, "--epochs=2", "--out", tmp_path / "whole")
    run(*small, "--optimizer", optimizer, "--epochs=1", "--out", tmp_path / "parts", "--resume")
    run("--epochs=2", "--out", tmp_path / "parts", "--resume")
    assert metrics(tmp_path / "parts") == metrics(tmp_path / "whole")


def test_resuming_a_finished_run_only_mends_its_folder(copy, unbroken):
    (copy / "metrics.jsonl").write_text('{"epoch": 1, "tra')
    (copy / "learning_curve.png").unlink()
    (copy / "checkpoints" / "4.orbax-checkpoint-tmp").mkdir()
    run("--out", copy, "--resume")
    assert sorted(contents(copy).values()) == sorted(contents(unbroken).values())
    assert sorted(path.name for path in (copy / "checkpoints").iterdir()) == ["2", "3"]


@pytest.mark.parametrize(
    ("flag", "cause"),
    [
        ("--optimizer=adamw", "--optimizer was adam, not adamw"),
        ("--learning-rate=0.5", "--learning-rate was 0.001, not 0.5"),
        ("--seed=1", "--seed was 0, not 1"),
        ("--batch-size=10", "--batch-size was 20, not 10"),
        ("--dtype=bfloat16", "--dtype"),
        ("--task=regression", "--task was classification, not regression"),
        ("--epochs=2", "it has run 3 already"),
        ("--no-resume", "holds an earlier run"),
    ],
)
def test_other_settings_are_refused(flags, copy, refusal, flag, cause):
    before = contents(copy)
    assert cause in refusal(*flags, "--out", copy, "--resume", flag)
    assert contents(copy) == before


def test_data_may_move_but_not_change(copy, refusal, tmp_path):
    data, moved = blobs(), tmp_path / "moved.npz"
    np.savez(moved, **data)
    run("--out", copy, "--resume", "--dataset", moved)
    data["x_train"][50, 0, 0] ^= 1
    np.savez(moved, **data)
    assert "other data" in refusal("--out", copy, "--resume")


def test_data_may_change_its_format(copy, flags, tmp_path):
    for name, content in idx_files().items():
        (tmp_path / name).write_bytes(content)
    run("--out", copy, "--resume", "--epochs=4", "--data-dir", tmp_path)
    flat = {k: np.asfortranarray(a.reshape(len(a), -1), float) for k, a in blobs().items()}
    np.savez(tmp_path / "flat.npz", **flat)
    run("--out", copy, "--resume", "--epochs=5", "--dataset", tmp_path / "flat.npz")
    run(*flags, "--epochs=5", "--out", tmp_path / "whole")
    assert metrics(copy) == metrics(tmp_path / "whole")


def test_a_table_may_change_its_format(flags, tmp_path):
    frame, out = animals().drop(columns=["coat", "age"]), tmp_path / "run"
    frame.to_csv(tmp_path / "a.csv", index=False)
    frame.astype({"speed": np.float32}).iloc[:, ::-1].to_parquet(tmp_path / "a.parquet")
    inputs, labels = frame.drop(columns="kind").to_numpy(float), frame["kind"].to_numpy(str)
    np.savez(tmp_path / "a.npz", x=inputs, y=labels)
    run(*flags, "--dataset", tmp_path / "a.csv", "--label-column=kind", "--epochs=1", "--out", out)
    for name in ("a.parquet", "a.npz"):
        run("--out", out, "--resume", "--dataset", tmp_path / name)


def test_a_program_that_names_no_optimizer_resumes_with_the_runs_own(small, copy):
    dataset = Path(small[0].removeprefix("--dataset="))
    settings = Settings(dataset=dataset, depth=1, units=8, pieces=2, batch_size=20, epochs=4)
    assert len(train(settings, copy, resume=True)) == 4
    assert json.loads((copy / "settings.json").read_text())["settings"]["optimizer"] == "adam"


@pytest.mark.parametrize("name", ["run[1]", "a*b?", "é #%41|\\", "link/../run"])
def test_any_folder_name_resumes(flags, unbroken, tmp_path, name):
    (tmp_path / "deep" / "inside").mkdir(parents=True)
    (tmp_path / "link").symlink_to(tmp_path / "deep" / "inside")
    for epochs in (1, 3):
        run(*flags, "--epochs", epochs, "--out", tmp_path / name, "--resume")
    assert metrics(tmp_path / name) == metrics(unbroken)
    assert load_classifier(tmp_path / name).predict(blobs()["x_test"]).shape == (31,)


@pytest.mark.parametrize("flag", ["--out", "--dataset", "--data-dir"])
def test_an_address_is_refused(refusal, tmp_path, monkeypatch, flag):
    monkeypatch.chdir(tmp_path)
    assert "gs://bucket/run is an address" in refusal(flag, "gs://bucket/run")
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize("resume", ["--resume", "--no-resume"])
def test_a_run_that_diverged_at_once_leaves_its_folder_free(
    flags, unbroken, refusal, tmp_path, resume
):
    ruinous = "--optimizer=sgd", "--learning-rate=1e38"
    assert "no checkpoint was saved" in refusal(*flags, *ruinous, "--out", tmp_path)
    run(*flags, "--epochs=3", "--out", tmp_path, resume)
    assert metrics(tmp_path) == metrics(unbroken)


def test_the_best_checkpoint_is_kept_and_used(flags, tmp_path, monkeypatch, capfd):
    climbs_after_epoch_1 = optax.sgd(lambda step: jnp.where(step < 5, 1.0, -1.0))
    monkeypatch.setattr(
        "optax_adasecant.training.run.make_optimizer", lambda *_: climbs_after_epoch_1
    )
    for epochs in (4, 6):
        run(*flags, "--epochs", epochs, "--out", tmp_path, "--resume")
    assert saved_epochs(tmp_path) == [1, 5, 6]
    x, y = blobs()["x_train"][100:], blobs()["y_train"][100:]
    best, latest = (
        np.mean(load_classifier(tmp_path, *c).predict(x) != y) for c in ([], ["latest"])
    )
    errors = [row["valid_error"] for row in metrics(tmp_path)]
    assert best == min(errors) < errors[-1] == latest
    np.savez(tmp_path / "valid.npz", x=x, y=y)
    assert predict_main([str(tmp_path), str(tmp_path / "valid.npz")]) == 0
    assert f"20 rows; error {best:.2%}" in capfd.readouterr().err


def flip_a_bit(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)


def replace_by_the_earlier_one(path):
    """Leaves files that Orbax reads happily, with the wrong numbers in them."""
    shutil.rmtree(path)
    shutil.copytree(path.parents[1] / "2" / path.name, path)


@pytest.mark.parametrize(
    ("pattern", "damage"),
    [
        ("params/**/d/*", flip_a_bit),
        ("params", replace_by_the_earlier_one),
        ("opt_state", replace_by_the_earlier_one),
        ("opt_state/**/d/*", lambda path: path.write_bytes(path.read_bytes()[:20])),
        ("*/manifest.ocdbt", lambda path: path.unlink()),
        ("params/_METADATA", lambda path: path.write_text("{")),
        ("record/metadata", lambda path: path.write_text(path.read_text().replace("0.", "1.", 1))),
        ("record/metadata", lambda path: path.write_text("")),
        ("*/", shutil.rmtree),
    ],
)
def test_a_damaged_checkpoint_is_refused(copy, refusal, pattern, damage):
    for path in list((copy / "checkpoints" / "3").glob(pattern)):
        damage(path)
    before = contents(copy)
    assert "is damaged (move it away to go back to epoch 2)" in refusal("--out", copy, "--resume")
    assert contents(copy) == before


def test_going_back_to_the_earlier_checkpoint(copy, unbroken):
    aside = (copy / "checkpoints" / "3").rename(copy / "checkpoints" / "3.old")
    run("--out", copy, "--resume")
    assert metrics(copy) == metrics(unbroken)
    assert aside.exists()


def test_metrics_outlive_lost_checkpoints(copy, unbroken, refusal):
    shutil.rmtree(copy / "checkpoints")
    assert "no checkpoint" in refusal("--out", copy, "--resume")
    assert metrics(copy) == metrics(unbroken)


@pytest.mark.parametrize("name", ["settings.json", "checkpoints/3/record/metadata"])
def test_a_newer_format_is_refused(copy, refusal, name):
    assert json.loads((copy / name).read_text())["format_version"] == formats.FORMAT_VERSION == 3
    (copy / name).write_text('{"format_version": 4}')
    assert "has format version 4" in refusal("--out", copy, "--resume")


def test_a_non_finite_loss_keeps_the_last_good_checkpoint(small, refusal, tmp_path, monkeypatch):
    ruined_in_epoch_3 = optax.sgd(lambda step: jnp.where(step < 12, 0.1, jnp.inf))
    monkeypatch.setattr("optax_adasecant.training.run.make_optimizer", lambda *_: ruined_in_epoch_3)
    line = refusal(*small, "--out", tmp_path)
    assert "non-finite in epoch 3; the checkpoint of epoch 2 is kept" in line
    assert [row["epoch"] for row in metrics(tmp_path)] == saved_epochs(tmp_path) == [1, 2]
    assert np.isfinite(load_classifier(tmp_path).probabilities(blobs()["x_test"])).all()


@pytest.mark.parametrize("name", ["metrics.jsonl", "learning_curve.png"])
def test_resume_after_a_failed_write(flags, unbroken, refusal, tmp_path, name):
    obstacle = tmp_path / f".{name}.partial"
    obstacle.mkdir()
    assert f"cannot write {tmp_path / name}" in refusal(*flags, "--epochs=3", "--out", tmp_path)
    obstacle.rmdir()
    run("--out", tmp_path, "--resume")
    assert metrics(tmp_path) == metrics(unbroken)


def test_writes_that_outlive_a_failed_save_stay_silent(flags, refusal, tmp_path, monkeypatch):
    class LateWrite:
        def __del__(self):
            raise RuntimeError("Event loop is closed")

    def fail(*_, **__):
        LateWrite()
        raise ValueError("RESOURCE_EXHAUSTED: Error writing [os_error_code='28']")

    monkeypatch.setattr("orbax.checkpoint.CheckpointManager.save", fail)
    monkeypatch.setattr("sys.unraisablehook", sys.__unraisablehook__)
    assert refusal(*flags, "--out", tmp_path).endswith("checkpoints/1: No space left on device")


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs Linux's prlimit")
def test_resume_after_ctrl_c_and_after_a_full_disk(flags, launch, refusal, tmp_path):
    out = tmp_path / "broken"
    process = launch(*flags, "--epochs=100000", "--out", out)
    wait_for((out / "metrics.jsonl").exists, running(process))
    assert "in use by another run" in refusal(*flags, "--out", out, "--resume")
    process.send_signal(signal.SIGINT)
    errors = process.communicate(timeout=PATIENCE)[1]
    assert process.returncode == 130
    assert "--resume" in errors
    assert "Traceback" not in errors

    stopped_at = saved_epochs(out)[-1]
    process = launch("--out", out, "--resume")
    wait_for(lambda: len(metrics(out)) > stopped_at, running(process))
    # Writes past this size fail part of the way through, as they do on a full disk.
    resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (1000, 1000))
    errors = process.communicate(timeout=PATIENCE)[1]
    assert process.returncode == 1
    assert "cannot write" in errors.splitlines()[-1]
    assert "Traceback" not in errors

    epochs = f"--epochs={saved_epochs(out)[-1] + 1}"
    run("--out", out, "--resume", epochs)
    run(*flags, epochs, "--out", tmp_path / "whole")
    assert metrics(out) == metrics(tmp_path / "whole")


@pytest.fixture
def fork(environment, monkeypatch):
    """Starts the command as a process that has its imports behind it, which saves seconds."""
    for name, value in environment.items():
        monkeypatch.setenv(name, value)
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload([f"optax_adasecant.training.{m}" for m in ("flags", "run")])

    def start(*flags):
        process = context.Process(target=run, args=flags, daemon=True)
        process.start()
        return process

    return start


@pytest.mark.slow
def test_resume_after_sigkill_at_twenty_random_moments(small, fork, tmp_path):
    out, chance, kills_in_a_save = tmp_path / "broken", random.Random(0), 0

    def complete(*flags):
        process = fork(*small, "--resume", *flags)
        process.join(PATIENCE)
        assert process.exitcode == 0

    # This fills the compilation cache, which a kill could otherwise leave half written.
    complete("--epochs=1", "--out", tmp_path / "warm")
    for kill in range(20):
        before = saved_epochs(out)[-1:]
        process = fork(*small, "--epochs=100000", "--out", out, "--resume")
        # Of every four kills, one is aimed at the start, one at a save, and two at anything later.
        if kill % 4:
            wait_for(lambda before=before: saved_epochs(out)[-1:] > before, process.is_alive)
        if kill % 4 == 1:
            wait_for(lambda: is_saving(out), process.is_alive)
        time.sleep(chance.uniform(0, (1.5, 0.02, 0.8, 0.8)[kill % 4]))
        process.kill()
        process.join()
        assert process.exitcode == -signal.SIGKILL
        kills_in_a_save += saved_epochs(out)[-1:] > before and is_saving(out)
    print(f"{kills_in_a_save} of 20 kills cut a save short")
    assert kills_in_a_save >= 3

    epochs = saved_epochs(out)[-1] + 1
    for folder in (out, tmp_path / "unbroken"):
        complete("--epochs", epochs, "--out", folder)
    assert [row["epoch"] for row in metrics(out)] == list(range(1, epochs + 1))
    assert metrics(out) == metrics(tmp_path / "unbroken")
