"""States that a release stored open, and training goes on from them."""

from pathlib import Path

import jax
import optax
import pytest

from tests.core import stored_runs as runs
from tests.core.support import assert_same_move

ocp = pytest.importorskip("orbax.checkpoint")
STORED = Path(__file__).parent / "stored" / "0.1.0"


@pytest.mark.parametrize("name", runs.OPTIMIZERS)
def test_a_stored_state_goes_on_as_its_release_did(name):
    optimizer, origin = runs.OPTIMIZERS[name], runs.start()
    like = {"params": origin, "state": optimizer.init(origin), "ten_steps_later": origin}
    with ocp.StandardCheckpointer() as checkpointer:
        stored = checkpointer.restore(STORED / name, like)
    params, state = stored["params"], stored["state"]
    for step in range(runs.STEPS, runs.STEPS + 10):
        grads = jax.grad(runs.loss)(params, runs.batch(step))
        updates, state = jax.jit(optimizer.update)(grads, state, params)
        params = optax.apply_updates(params, updates)
    assert_same_move(params, stored["ten_steps_later"], stored["params"], 0.02)
