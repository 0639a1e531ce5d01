"""Quick forms of the runs that have been ruined, for every optimizer with the secant step size."""

import functools
import warnings

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from jax.sharding import AxisType
from jax.sharding import PartitionSpec as P

from benchmarks.safety import soak, trials
from benchmarks.safety.loop import train
from optax_adasecant import secant_step
from tests.core.support import (
    OPTIMIZERS,
    assert_same_move,
    at,
    clusters,
    draw,
    gradients,
    start,
    stepper,
)

pytestmark = pytest.mark.usefixtures("optimized")
ADAM_RATES = np.float32([3e-4, 1e-3, 3e-3, 1e-2, 3e-2])


@pytest.fixture(params=["matrix_adasecant", "block_adasecant", "secant_step"])
def make(request):
    return OPTIMIZERS[request.param]


@functools.cache
def best_adam(trial, *settings):
    run = jax.jit(lambda rate: trial(optax.adam(rate), *settings))
    return np.nanmin([run(rate) for rate in ADAM_RATES])


def late_change(optimizer):
    return trials.changing_data(optimizer, clusters(), first=4000, each=500, tasks=2)


def test_it_adapts_however_late_the_data_changes(make):
    assert jax.jit(lambda: late_change(make()))() < 1.1 * best_adam(late_change)


def test_replaced_weights_are_not_put_back(make):
    run = jax.jit(functools.partial(trials.edited, make(), clusters(), 2000, 200))
    for edit in range(len(trials.EDITS)):
        assert run(edit, fresh=False) < 1.3 * run(edit, fresh=True)


def in_a_chain(optimizer, momentum, scale):
    later = optax.trace(momentum), optax.scale(scale)
    return trials.plain(optax.chain(optimizer, *later), clusters(), 1500)


def test_later_transformations_may_lengthen_or_average_the_steps(make):
    run = jax.jit(functools.partial(in_a_chain, make()))
    for link in (0.9, 1.0), (0.0, 3.0), (0.0, 30.0), (0.9, 0.1), (0.99, 0.01):
        assert run(*link) < 1.5 * best_adam(in_a_chain, 0.0, 1.0), link


def test_units_do_not_matter(make):
    """Many fits of each kind, as one that oscillates in bursts may happen to end between two."""
    fits = jax.jit(jax.vmap(functools.partial(trials.raw_units, make(), steps=5000)))
    spread = np.linspace(1, 2, 20, dtype=np.float32)
    for rate, height in (1e-3, 5.0), (1e-6, 5.0), (1e-6, 1e5), (50.0, 0.01), (1e3, 1e-4):
        assert fits(rate * spread, height * spread).max() < 1.05, (rate, height)


def two_late_rows(optimizer):
    return trials.late_rows(optimizer, 10_000, 500, 2)


def test_a_row_first_seen_late_learns_as_under_adam(make):
    adam = jax.jit(lambda: two_late_rows(optax.adam(3e-3)))()
    assert jax.jit(lambda: two_late_rows(make()))() < adam


def test_rows_without_a_gradient_stay_where_they_are(make):
    def loss(table, key, _):
        return jnp.sum((table[::2] - 1 + jax.random.normal(key, (20, 16))) ** 2)

    table = draw((40, 16)) / 4
    moved = abs(train(make(), loss, table, 1000).params - table)
    assert moved[1::2].max() < 1e-5 * moved[::2].mean()


def test_a_leaf_without_gradients_decays_no_faster_than_with_them(make):
    def loss(p, key, step):
        noise = jax.random.normal(key, (8, 8))
        return jnp.sum(p["busy"] * noise) + (step < 200) * jnp.sum(p["stops"] * noise)

    params = dict.fromkeys(("busy", "stops", "never"), draw((8, 8)))
    ends = [train(make(weight_decay=x), loss, params, 10_000).params for x in (0.05, 0.0)]
    kept = {k: jnp.sum(ends[0][k] * ends[1][k]) / jnp.sum(ends[1][k] ** 2) for k in params}
    assert max(kept["busy"], 0.2) < kept["stops"] < kept["never"] < 1


def test_a_loss_with_no_floor_overflows_nothing(make):
    run = train(make(), lambda w, *_: jnp.sum(w * draw((8, 8), 1)), draw((8, 8)), 20_000)
    assert -np.inf < run.losses[-1] < run.losses[10_000] < -1e3


def test_a_direction_that_the_loss_ignores_does_not_run_away(make):
    """Its gradient is rounding error: noise with a slight bias that never goes."""

    def loss(x, key, _):
        return 1e-7 * jnp.sum(x * (jax.random.normal(key, x.shape) + 0.02))

    assert abs(train(make(), loss, jnp.zeros(32), 100_000).params).max() < 100


@pytest.mark.parametrize("model", [soak.factors, lambda: soak.narrow_weights(clusters())])
def test_a_bfloat16_loss_does_not_climb_back(make, model):
    ours, adam = (soak.soak(x, model(), 20_000) for x in (make(), optax.adam(1e-3)))
    assert ours["rise"] < 5
    assert ours["loss"] < 1.05 * adam["loss"]
    assert ours["largest"] < 10


def test_a_solver_with_a_step_tolerance_does_not_stop_at_zero(make):
    optimistix = pytest.importorskip("optimistix")
    solver = optimistix.OptaxMinimiser(make(), rtol=1e-5, atol=1e-5)
    best = jnp.array([1.0, -2.0, 0.5])
    found = optimistix.minimise(
        lambda x, _: 1e-3 * jnp.sum((x - best) ** 2), solver, jnp.zeros(3), max_steps=20_000
    )
    np.testing.assert_allclose(found.value, best, atol=0.02)


def test_a_projection_after_each_step_does_not_freeze_a_block(make):
    target = draw((30, 30), 3) / 30

    def loss(x, key, _):
        return jnp.sum((x - target + 0.1 * jax.random.normal(key, x.shape)) ** 2)

    @jax.jit
    def error(projected):
        edit = lambda x, state, _: (x / jnp.where(projected, jnp.linalg.norm(x), 1), state)  # noqa: E731
        return jnp.linalg.norm(train(make(), loss, draw((30, 30)) / 30, 3000, edit).params - target)

    assert error(True) < 1.2 * error(False)


@pytest.mark.parametrize("step", [300, 2000])
def test_one_bad_row_leaves_no_trace(make, step):
    run = jax.jit(lambda factor: trials.bad_row(make(), factor, step))
    assert max(run(1e4), run(1e12)) < 1.2 * run(1.0)


@pytest.mark.parametrize(
    "optimizer",
    [
        *(OPTIMIZERS[name]() for name in OPTIMIZERS if name != "adasecant"),
        secant_step(optax.contrib.muon(1.0)),
    ],
)
def test_an_element_that_never_has_a_gradient_never_moves(optimizer):
    assert jax.jit(lambda: trials.masked(optimizer, clusters()))() == 0


def test_a_weight_that_is_pruned_late_comes_to_rest(make):
    def loss(w, key, step):
        return jnp.sum((w - 2 + 20 * jax.random.normal(key, w.shape)) ** 2 * (kept | (step < 500)))

    kept = draw((12, 12), 1) > 0
    early, late = (train(make(), loss, draw((12, 12)) / 4, steps).params for steps in (600, 1000))
    assert abs(late - early)[~kept].max() < 1e-3 * abs(late - early)[kept].mean()


@pytest.mark.parametrize("outputs", [1, 16])
def test_a_regression_reaches_large_weights_soon_and_is_not_pulled_off_them(make, outputs):
    truth = 100 * draw((20, outputs), 1)

    def loss(w, key, _):
        x, noise = jnp.split(jax.random.normal(key, (32, 20 + outputs)), [20], 1)
        return jnp.mean((x @ (w - truth) - 10 * noise) ** 2)

    run = train(make(), loss, draw((20, outputs)) / 5, 3000)
    # A wrapped direction is held at one size, so it settles later.
    soon = 1400 if make is OPTIMIZERS["secant_step"] else 700
    assert run.losses[soon : soon + 100].mean() < 1.5 * 10**2
    assert jnp.sum(run.params * truth) / jnp.sum(truth**2) == pytest.approx(1, abs=3e-3)


def test_attention_does_not_saturate(make):
    """Each byte repeats the one before last or is drawn afresh, so only attention predicts it."""
    random = np.random.default_rng(0)
    text = random.integers(0, 32, 50_000)
    for i in np.flatnonzero(random.random(len(text)) < 0.7)[2:]:
        text[i] = text[i - 2]
    ours, adam = (soak.soak(x, soak.transformer(text), 3000) for x in (make(), optax.adam(1e-3)))
    assert ours["loss"] < 1.02 * adam["loss"]


def test_shards_inside_shard_map_are_refused_and_whole_arrays_are_not(make):
    optimizer, grads = make(), at(gradients(start()), 0)
    mesh = jax.make_mesh((4,), ("x",), (AxisType.Auto,), devices=jax.devices("cpu"))
    step = lambda p, g: stepper(optimizer)((p, optimizer.init(p)), g)[0]  # noqa: E731
    mapped = lambda spec: jax.shard_map(step, mesh=mesh, in_specs=spec, out_specs=spec)  # noqa: E731
    with pytest.raises(ValueError, match=r"in_specs=P\(\)"):
        jax.jit(mapped(P("x")))(start(), grads)
    assert_same_move(jax.jit(mapped(P()))(start(), grads), jax.jit(step)(start(), grads), start())


@pytest.mark.parametrize("rate", [3e-4, optax.warmup_cosine_decay_schedule(0, 3e-4, 2000, 10**5)])
def test_a_rate_meant_for_adam_is_pointed_out_at_once(make, rate):
    with pytest.warns(UserWarning, match="learning_rate peaks at 0.0003") as caught:
        make(rate)
    assert "_src" not in caught[0].filename


def test_a_warm_up_to_one_is_not(make):
    schedule = optax.linear_schedule(1e-6, 1, 10**5)
    with warnings.catch_warnings(action="error"):
        make(schedule)
        injected = optax.inject_hyperparams(make)(schedule)
        injected.update(start(), injected.init(start()), start())
