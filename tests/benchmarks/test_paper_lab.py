"""Real training on a few rows: results are saved once, and a stopped run picks up exactly."""

import math

import jax.numpy as jnp
import numpy as np
import pytest

from benchmarks.optimizers import Plan, momentum
from benchmarks.origin import Origin
from benchmarks.paper import lab as lab_module
from benchmarks.paper.lab import Lab
from benchmarks.paper.runs import Net, Run
from benchmarks.paper.trainer import Trainer
from optax_adasecant.training.data import prepare
from optax_adasecant.training.data.raw import RawData, RawSplit
from optax_adasecant.training.errors import TrainingError

RUN = Run(Net(1, 8, 2), "momentum", {"rate": 0.1, "momentum": 0.5, "steps": 100}, batch=10)


def blobs(seed):
    labels = np.arange(144) % 3
    inputs = 3 * np.eye(6)[labels] + np.random.default_rng(seed).standard_normal((144, 6))
    return prepare(RawData(RawSplit(inputs, labels, "blobs")))


@pytest.fixture(scope="module")
def trainer():
    return Trainer(blobs(0))


def test_a_saved_curve_is_read_back_without_data(trainer, tmp_path):
    curve = Lab(tmp_path, lambda: trainer).curve(RUN, [1, 5])
    assert curve[1].train_nll < 0.75 * curve[0].train_nll
    assert Lab(tmp_path, None).curve(RUN, [1, 5]) == curve


def test_a_stopped_run_resumes_from_its_checkpoint(trainer, tmp_path, monkeypatch):
    expected = Lab(tmp_path / "whole", lambda: trainer).curve(RUN, [1, 2])
    monkeypatch.setattr(lab_module, "CHECKPOINT_SECONDS", 0)
    Lab(tmp_path, lambda: trainer).curve(RUN, [1])
    trained, train_epoch = [], trainer.train_epoch
    monkeypatch.setattr(trainer, "train_epoch", lambda *a: trained.append(a[2]) or train_epoch(*a))
    assert Lab(tmp_path, lambda: trainer).curve(RUN, [1, 2]) == expected
    assert trained == [1]


def test_a_run_that_diverges_screens_last(trainer, tmp_path):
    lab = Lab(tmp_path, lambda: trainer)
    assert lab.screen(RUN.but(knobs=RUN.knobs | {"rate": math.inf}), 1) == math.inf


def test_results_of_other_data_are_not_mixed_in(trainer, tmp_path):
    Lab(tmp_path, lambda: trainer).curve(RUN, [1])
    with pytest.raises(TrainingError, match="holds results for the data"):
        Lab(tmp_path, lambda: Trainer(blobs(1))).curve(RUN, [2])


def test_momentums_rate_falls_linearly_to_zero():
    optimizer, grad, steps = momentum(Plan(steps=4, rate=2), momentum=0), jnp.ones([]), []
    state = optimizer.init(grad)
    for _ in range(5):
        step, state = optimizer.update(grad, state)
        steps.append(float(step))
    assert steps == [-2, -1.5, -1, -0.5, 0]


def test_another_commits_checkpoint_is_not_resumed(trainer, tmp_path, monkeypatch):
    monkeypatch.setattr(lab_module, "CHECKPOINT_SECONDS", 0)
    Lab(tmp_path, lambda: trainer).curve(RUN, [1])
    monkeypatch.setattr(lab_module, "current_origin", lambda: Origin("abc1234", ""))
    trained, train_epoch = [], trainer.train_epoch
    monkeypatch.setattr(trainer, "train_epoch", lambda *a: trained.append(a[2]) or train_epoch(*a))
    Lab(tmp_path, lambda: trainer).curve(RUN, [1, 2])
    assert trained == [0, 1]
