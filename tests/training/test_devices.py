import socket
import sys

import jax
import numpy as np
import optax
import psutil
import pytest
from flax import nnx

from optax_adasecant.maxout import MaxoutNetwork
from optax_adasecant.training import loop
from optax_adasecant.training.data import Split
from optax_adasecant.training.placement import Placement
from optax_adasecant.training.predict import load_classifier
from tests.training.support import (
    PATIENCE,
    blobs,
    closed_port,
    finish,
    losses,
    metrics,
    run,
    running,
    wait_for,
)


@pytest.fixture(scope="module")
def single(small, tmp_path_factory):
    """The losses of three epochs on one device."""
    out = tmp_path_factory.mktemp("single")
    run(*small, "--epochs=3", "--out", out)
    return pytest.approx(losses(out), rel=1e-4)


@pytest.fixture
def launch_pair(launch):
    def start(*flags, host="127.0.0.1", second=()):
        cluster = "--num-processes=2", f"--coordinator={host}:{closed_port()}"
        return launch(*flags, *cluster), launch(*flags, *cluster, "--process-id=1", *second)

    return start


@pytest.mark.parametrize("layout", ["data-parallel", "fully-sharded"])
def test_four_devices_match_one(small, single, tmp_path, capfd, layout):
    run(*small, "--epochs=3", "--layout", layout, "--out", tmp_path)
    assert "on 4 × cpu" in capfd.readouterr().err
    assert losses(tmp_path) == single


def test_a_run_moves_between_device_counts(small, single, tmp_path):
    for epochs, layout in enumerate(["fully-sharded", "single", "fully-sharded"], start=1):
        run(*small, "--epochs", epochs, "--layout", layout, "--out", tmp_path, "--resume")
    assert losses(tmp_path) == single
    predicted = load_classifier(tmp_path, "latest").predict(blobs()["x_test"])
    assert np.mean(predicted != blobs()["y_test"]) == metrics(tmp_path)[-1]["test_error"]


@pytest.mark.parametrize(("layout", "columns"), [("data-parallel", 16), ("fully-sharded", 4)])
def test_layouts_divide_the_work_even_of_an_uneven_batch(layout, columns):
    model = MaxoutNetwork(5, 3, depth=1, units=8, pieces=2, rngs=nnx.Rngs(0))
    optimizer, key = optax.sgd(0.1, momentum=0.9), jax.random.key(0)
    inputs = np.random.default_rng(0).random((21, 5), np.float32)
    split = Split(inputs, np.arange(21, dtype=np.int32) % 3)

    def train(placement):
        state = loop.init_state(model, optimizer, placement)
        epoch = loop.make_train_epoch(model, optimizer, 7, placement)
        program = epoch.lower(state, split, key).compile()
        return *program(state, split, key), program.as_text()

    state, step_losses, program = train(Placement.create(layout))
    np.testing.assert_allclose(step_losses, train(Placement.create())[1], rtol=1e-6)
    assert "all-reduce" in program
    kernels = [leaf for leaf in jax.tree.leaves(state) if leaf.shape == (5, 16)]
    assert [kernel.sharding.shard_shape((5, 16)) for kernel in kernels] == [(5, columns)] * 2


def test_a_busy_coordinator_port_gets_one_line(refusal):
    with socket.create_server(("127.0.0.1", 0)) as server:
        coordinator = f"--coordinator=127.0.0.1:{server.getsockname()[1]}"
        assert "cannot listen" in refusal("--num-processes=2", coordinator)


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="needs a second loopback address")
@pytest.mark.parametrize("layout", ["data-parallel", "fully-sharded"])
def test_two_processes_match_one(small, single, launch_pair, tmp_path, layout):
    flags = *small, "--out", tmp_path, "--resume"
    run(*flags, "--epochs=1")
    # No default would pick this address, so a listener on it took it from the flag.
    pair = launch_pair(*flags, "--epochs=2", "--layout", layout, host="127.0.0.2")
    wait_for(lambda: any(tmp_path.glob("checkpoints/2*")), running(pair[0]))
    sockets = [s for process in pair for s in psutil.Process(process.pid).net_connections()]
    listening = [s.laddr.ip.removeprefix("::ffff:") for s in sockets if s.status == "LISTEN"]
    assert set(listening) == {"127.0.0.2"}
    assert ["Epoch 2" in finish(process) for process in pair] == [True, False]
    run(*flags, "--epochs=3", "--layout=single")
    assert losses(tmp_path) == single


@pytest.mark.slow
@pytest.mark.parametrize(
    ("second", "cause"), [((), "holds an earlier run"), (("--seed=1",), "the same settings")]
)
def test_an_error_stops_both_processes(small, launch_pair, tmp_path, second, cause):
    (tmp_path / "metrics.jsonl").touch()
    for process in launch_pair(*small, "--optimizer=sgd", "--out", tmp_path, second=second):
        errors = process.communicate(timeout=PATIENCE)[1]
        assert process.returncode == 1
        assert cause in errors.splitlines()[-1]
