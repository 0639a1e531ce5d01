"""States that a release stored open, and training goes on from them."""

from pathlib import Path

import chex
import jax
import numpy as np
import optax
import pytest

from optax_adasecant import diagnostics, upgrade_state
from tests.core import stored_runs as runs
from tests.core.support import assert_same_move, stepper

ocp = pytest.importorskip("orbax.checkpoint")
STORED = Path(__file__).parent / "stored" / "0.1.0"


def restored(name):
    """As the manual has it: into NumPy, so that the devices need not be those that saved it."""
    path = STORED / name
    with ocp.StandardCheckpointer() as checkpointer:
        stored = checkpointer.metadata(path).item_metadata.tree
        return checkpointer.restore(
            path, jax.tree.map(lambda x: np.zeros(x.shape, x.dtype), stored)
        )


def go_on(optimizer, params, state, steps):
    step = jax.jit(lambda c, rows: stepper(optimizer)(c, jax.grad(runs.loss)(c[0], rows)))
    for index in range(runs.STEPS, runs.STEPS + steps):
        params, state = step((params, state), runs.batch(index))
    return params, state


def by_name(tree):
    leaves = jax.tree.leaves_with_path(tree)
    return {jax.tree_util.keystr(path, simple=True, separator="."): x for path, x in leaves}


def test_the_published_rule_goes_on_as_its_release_did():
    optimizer, origin = runs.OPTIMIZERS["adasecant"], runs.start()
    like = {"params": origin, "state": optimizer.init(origin), "ten_steps_later": origin}
    with ocp.StandardCheckpointer() as checkpointer:
        stored = checkpointer.restore(STORED / "adasecant", like)
    params, _ = go_on(optimizer, stored["params"], stored["state"], 10)
    assert_same_move(params, stored["ten_steps_later"], stored["params"], 0.02)


@pytest.mark.parametrize("name", runs.OPTIMIZERS)
def test_an_upgraded_state_keeps_every_array_and_goes_on(name):
    optimizer, stored = runs.OPTIMIZERS[name], restored(name)
    fresh = optimizer.init(runs.start())
    state = upgrade_state(stored["state"], fresh)
    chex.assert_trees_all_equal_shapes_and_dtypes(state, fresh)
    old, new = by_name(stored["state"]), by_name(state)
    chex.assert_trees_all_equal({key: new[key] for key in old}, old)
    chex.assert_trees_all_equal(upgrade_state(old, fresh), state)

    # It neither starts afresh nor takes the missing fields for a jump.
    params, later = go_on(optimizer, stored["params"], state, 50)
    assert diagnostics(later).tau["w"] > 0.7 * diagnostics(state).tau["w"]
    loss = lambda p: np.mean([runs.loss(p, runs.batch(i)) for i in range(50)])  # noqa: E731
    assert loss(params) < 1.1 * loss(stored["params"])


@pytest.mark.parametrize(
    ("optimizer", "params", "cause"),
    [
        (runs.OPTIMIZERS["low_memory"], runs.start(), "inner_state.mean.b is float32"),
        (runs.OPTIMIZERS["chain"], runs.start(), "stored has no 1.count"),
        (runs.OPTIMIZERS["block"], {"w": runs.start()["w"]}, "blocks.age is float32"),
        (optax.scale_by_schedule(abs), runs.start(), "like has no anchor.b"),
    ],
)
def test_another_optimizer_is_refused(optimizer, params, cause):
    with pytest.raises(ValueError, match=cause):
        upgrade_state(restored("block")["state"], optimizer.init(params))
