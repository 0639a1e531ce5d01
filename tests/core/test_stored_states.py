"""States that a release stored open, and training goes on from them."""

import tarfile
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
STORED = Path(__file__).parent / "stored"
RUNS = [(1, name) for name in runs.FORMAT_1] + [(2, name) for name in runs.FORMAT_2]
# The chord and the rate stand for the first two. Today's rule has no use for the rest.
REPLACED = "anchor", "blocks.step_size", "watch", "sides.mean_size"


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    with tarfile.open(STORED / "format2.tar.xz") as archive:
        archive.extractall(second := tmp_path_factory.mktemp("format2"), filter="data")
    return {1: STORED / "0.1.0", 2: second}


def restored(path):
    """As the manual has it: into NumPy, so that the devices need not be those that saved it."""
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


@pytest.mark.parametrize(("version", "name"), [x for x in RUNS if "adasecant" in x[1]])
def test_the_published_rule_goes_on_as_its_release_did(folders, version, name):
    optimizer, origin = runs.FORMAT_2[name][0], runs.FORMAT_2[name][1]()
    like = {"params": origin, "state": optimizer.init(origin), "ten_steps_later": origin}
    with ocp.StandardCheckpointer() as checkpointer:
        stored = checkpointer.restore(folders[version] / name, like)
    params, _ = go_on(optimizer, stored["params"], stored["state"], 10)
    assert_same_move(params, stored["ten_steps_later"], stored["params"], 0.02)


@pytest.mark.parametrize(("version", "name"), RUNS)
def test_an_upgraded_state_goes_on_with_no_jump(folders, version, name):
    (optimizer, start), stored = runs.FORMAT_2[name], restored(folders[version] / name)
    fresh, rows = optimizer.init(start()), list(map(runs.batch, range(50)))
    loss = jax.jit(lambda p: sum(runs.loss(p, x) for x in rows[:20]))
    step = jax.jit(lambda c, rows: stepper(optimizer)(c, jax.grad(runs.loss)(c[0], rows)))
    for params in stored["params"], None:
        state = upgrade_state(stored["state"], fresh, params)
        chex.assert_trees_all_equal_shapes_and_dtypes(state, fresh)
        chex.assert_trees_all_equal(upgrade_state(by_name(stored["state"]), fresh, params), state)
        chex.assert_trees_all_equal(upgrade_state(by_name(state), fresh, params), state)
        carry, losses = (stored["params"], state), []
        for index in range(runs.STEPS, runs.STEPS + 50):
            carry = step(carry, runs.batch(index))
            losses.append(loss(carry[0]))
        if "adasecant" not in name:  # whose loss still swings, and which is tested above
            assert max(losses[-1], np.mean(losses[:10])) < 1.1 * loss(stored["params"])
            # It does not start afresh.
            assert (
                diagnostics_of(carry[1], name).tau["w"] > 0.7 * diagnostics_of(state, name).tau["w"]
            )


def diagnostics_of(state, name):
    return diagnostics(state, stacked_axes=runs.STACKED if "stacked" in name else None)


@pytest.mark.parametrize(("version", "name"), [x for x in RUNS if "adasecant" not in x[1]])
def test_an_upgrade_keeps_what_was_stored(folders, version, name):
    (optimizer, start), stored = runs.FORMAT_2[name], restored(folders[version] / name)
    state = upgrade_state(stored["state"], optimizer.init(start()), stored["params"])
    own, new = (x[1] if name == "chain" else x for x in (stored["state"], state))
    chords = jax.tree.map(np.subtract, stored["params"], own["anchor"])
    chex.assert_trees_all_equal(new.chord, chords)
    step_sizes = np.hstack(jax.tree.leaves(diagnostics_of(state, name).step_size))
    np.testing.assert_allclose(step_sizes, own["blocks"]["step_size"], rtol=1e-5)

    converted = {
        "block": ["inner_state.mean."],
        "orthogonalize": ["inner_state.mean."],
        "matrix_kernel": ["sides", "steps", "next_refresh"],
    }.get(name, [])
    old, new = by_name(own), by_name(new)
    for field in ("mean_sq", "basis", "covariance") if "matrix" in name else ():
        pool = f"inner_state.sides.{field}"
        new[pool] = np.hstack(
            [*(x for key, x in new.items() if key.startswith(pool)), np.float32(0)]
        )
    kept = [key for key in old if not any(part in key for part in (*REPLACED, "peak", *converted))]
    chex.assert_trees_all_equal([new[key] for key in kept], [old[key] for key in kept])
    if name == "block":
        quotient = old["inner_state.mean.w"] / np.sqrt(old["inner_state.mean_sq.w"])
        np.testing.assert_allclose(new["inner_state.mean.w"], quotient, rtol=1e-5)


@pytest.mark.parametrize(
    ("optimizer", "params", "cause"),
    [
        (runs.OPTIMIZERS["low_memory"], runs.start(), "inner_state.mean.b is float32"),
        (runs.OPTIMIZERS["chain"], runs.start(), "stored has no 1.count"),
        (runs.OPTIMIZERS["block"], {"w": runs.start()["w"]}, "like has no inner_state.mean.b"),
        (optax.scale_by_schedule(abs), runs.start(), "like has no blocks.age"),
        (runs.FORMAT_2["matrix"][0], runs.start(), "stored has no inner_state.next_refresh"),
    ],
)
def test_another_optimizer_is_refused(folders, optimizer, params, cause):
    with pytest.raises(ValueError, match=cause):
        upgrade_state(restored(folders[1] / "block")["state"], optimizer.init(params))


def test_other_parameters_are_refused(folders):
    stored, like = restored(folders[2] / "block"), runs.OPTIMIZERS["block"].init(runs.start())
    with pytest.raises(ValueError, match="params has no b"):
        upgrade_state(stored["state"], like, {"params": stored["params"]})
