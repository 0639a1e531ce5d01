"""Every optimizer, inside Optax's wrappers, JAX's transformations and a checkpoint."""

import re
import subprocess
import sys

import chex
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from jax import export

from optax_adasecant import adasecant, block_adasecant, diagnostics
from tests.core.support import (
    DEFAULTS,
    STEPS,
    assert_finite,
    assert_same_move,
    at,
    draw,
    follow,
    gradients,
    plain_run,
    start,
    stepper,
)

ONLY_W = {"b": False, "w": True}
NO_CHANGE = {
    "masked": lambda o: optax.masked(
        optax.masked(o, lambda p: jax.tree.map(lambda _: True, p)), ONLY_W
    ),
    "partition": lambda o: optax.partition({"x": o, "y": optax.sgd(1)}, {"b": "y", "w": "x"}),
    "clipping": lambda o: optax.chain(optax.clip_by_global_norm(1e6), o),
}


@pytest.mark.parametrize("wrapper", NO_CHANGE)
def test_wrappers_change_nothing(make, wrapper):
    end, state = follow(NO_CHANGE[wrapper](make()), start(), gradients(start()))
    plain, plain_state = plain_run(make)
    assert_same_move(end["w"], plain["w"], start()["w"])
    found, expected = jax.jit(diagnostics)(state), diagnostics(plain_state)
    np.testing.assert_allclose([x["w"] for x in found], [x["w"] for x in expected], rtol=1e-3)


def test_multi_steps(make):
    halves = jax.tree.map(lambda x: jnp.repeat(x, 2, 0), gradients(start()))
    end, _ = follow(optax.MultiSteps(make(), 2), start(), halves)
    assert_same_move(end, plain_run(make)[0], start())


def test_lookahead(make):
    params = optax.LookaheadParams.init_synced(start())
    end, _ = follow(optax.lookahead(make(), 4, 1.0), params, gradients(start()))
    assert_same_move(end.slow, plain_run(make)[0], start(), 0.01)


def test_a_schedule_multiplies_the_steps(make):
    schedule = optax.linear_schedule(1, 0.2, STEPS)
    chained = optax.chain(make(), optax.scale_by_schedule(schedule))
    runs = (follow(o, start(), gradients(start()))[0] for o in (make(schedule), chained))
    assert_same_move(*runs, start())


@pytest.mark.parametrize("dtype", [jnp.float32, jnp.bfloat16])
def test_inject_hyperparams(make, dtype):
    params = start(dtype)
    options = {"learning_rate": 0.5, "weight_decay": 0.125}
    optimizers = optax.inject_hyperparams(make)(**options), make(**options)
    assert_same_move(*(follow(o, params, gradients(params))[0] for o in optimizers), params, 0.05)


@pytest.mark.parametrize("options", [{"stacked_axes": 0}, {"weight_decay_mask": lambda _: False}])
def test_inject_hyperparams_is_told_what_describes_the_parameters(make, options):
    with pytest.raises(ValueError, match=f"{next(iter(options))}.*static_args"):
        optax.inject_hyperparams(make)(weight_decay=0.1, **options).init(start())


def test_donation_and_while_loop(make):
    optimizer, grads = make(), gradients(start())

    def run(carry):
        body = lambda c: (c[0] + 1, stepper(optimizer)(c[1], at(grads, c[0])))  # noqa: E731
        return jax.lax.while_loop(lambda c: c[0] < STEPS, body, (0, carry))[1]

    params = start()
    end, _ = jax.jit(run, donate_argnums=0)((params, optimizer.init(params)))
    assert_same_move(end, plain_run(make)[0], start())


def test_vmap_over_an_ensemble(make):
    members = jax.tree.map(lambda x: jnp.stack([3 * x, x]), start())
    grads = jax.tree.map(lambda x: jnp.stack([-100 * x, x]), gradients(start()))
    ends, _ = jax.vmap(lambda p, g: follow(make(), p, g))(members, grads)
    assert_same_move(at(ends, 1), plain_run(make)[0], start())


def test_grad_through_updates_is_finite_even_at_zeros(make):
    grads = gradients(start(), 3)
    grads = {"b": grads["b"].at[:, 0].set(0), "w": grads["w"].at[0].set(0)}

    def outcome(rate, params, grads):
        return optax.tree.sum(follow(make(rate), params, grads)[0])

    derivatives = jax.grad(outcome, (0, 1, 2))(1.0, start(), grads)
    assert_finite(derivatives)
    slope = (outcome(1.01, start(), grads) - outcome(0.99, start(), grads)) / 0.02
    np.testing.assert_allclose(derivatives[0], slope, rtol=0.05)


def test_eval_shape_and_tree_utilities(make):
    optimizer = make()
    state = optimizer.init(start())
    chex.assert_trees_all_equal_shapes_and_dtypes(jax.eval_shape(optimizer.init, start()), state)
    named = optax.tree.map_params(
        optimizer,
        lambda _, name: name,
        state,
        {"b": "b", "w": "w"},
        transform_non_params=lambda _: "other",
    )
    named = jax.tree.broadcast(named, state)  # one name stands for all the sides' vectors
    found = list(zip(jax.tree.leaves(named), jax.tree.leaves(state), strict=True))
    for name, array in found:
        assert array.ndim <= 1 if name == "other" else array.shape == start()[name].shape
    names = [name for name, _ in found]
    assert names.count("b") == names.count("w") >= 2


@pytest.mark.parametrize("make", DEFAULTS.values())
def test_count_is_found(make):
    assert optax.tree.get(plain_run(make)[1], "count") == STEPS


@pytest.mark.parametrize("platform", ["cuda", "tpu"])
def test_lowers_for_accelerators(make, platform):
    optimizer = make(weight_decay=0.1)
    lower = export.export(jax.jit(stepper(optimizer)), platforms=[platform])
    module = lower((start(), optimizer.init(start())), start()).mlir_module()
    assert "stablehlo.sqrt" in module
    # A decomposition is the platform's own. A call back to Python or to the CPU's LAPACK is not.
    assert not re.search(r"custom_call @\w*(callback|lapack)", module)


def test_an_export_does_not_depend_on_the_host(make, monkeypatch):
    params, optimizer, programs = [draw((256, 256)), *[draw((8, 4))] * 6], make(), set()
    for backend in "cpu", "tpu":
        monkeypatch.setattr(jax, "default_backend", lambda backend=backend: backend)
        jax.clear_caches()
        step = jax.jit(stepper(optimizer)).trace((params, optimizer.init(params)), params)
        programs.add(step.lower(lowering_platforms=("tpu",)).as_text())
    assert len(programs) == 1


def test_a_restored_state_continues_exactly(make, tmp_path):
    ocp = pytest.importorskip("orbax.checkpoint")
    optimizer, grads = make(), gradients(start(), 20)
    step = jax.jit(stepper(optimizer))
    straight = resumed = start(), optimizer.init(start())
    for index in range(20):
        if index == 10:
            with ocp.StandardCheckpointer() as checkpointer:
                checkpointer.save(tmp_path / "saved", resumed)
                checkpointer.wait_until_finished()
                resumed = checkpointer.restore(tmp_path / "saved", (start(), make().init(start())))
        straight, resumed = (step(carry, at(grads, index)) for carry in (straight, resumed))
    chex.assert_trees_all_equal(straight, resumed)


def test_diagnostics_needs_exactly_one_optimizer():
    for optimizer in optax.adam(1), optax.chain(adasecant(), block_adasecant()):
        with pytest.raises(ValueError, match="exactly one"):
            diagnostics(optimizer.init(start()))


@pytest.mark.parametrize("make", [adasecant, block_adasecant])
def test_a_large_leaf_does_not_touch_another(make):
    params = [draw((256, 256), seed) for seed in range(4)]
    optimizer, grads = make(), gradients(params, 3)
    grads[0] *= np.nan
    together, alone = follow(optimizer, params, grads), follow(optimizer, params[1], grads[1])
    assert_same_move(together[0][1], alone[0], params[1])
    assert np.isnan(together[0][0]).all()


def test_an_unjitted_update_compiles_only_at_first(make, caplog):
    params, optimizer = [draw((256, 256)), *[draw((8, 4))] * 2], make()
    state, compiled = optimizer.init(params), []
    for _ in range(3):
        caplog.clear()
        with jax.log_compiles():
            _, state = optimizer.update(params, state, params)
        compiled.append("Compiling" in caplog.text)
    assert not compiled[-1]


def test_many_leaves_of_one_shape_move_as_each_would_alone(make):
    shapes = [(12, 5), (5,)] * 6
    params = [draw(shape, seed) * 2.0**-seed for seed, shape in enumerate(shapes)]
    grads = [gradients(x, seed=seed) * 3.0**seed for seed, x in enumerate(params)]
    decayed = [i != 4 for i in range(12)]
    together, _ = follow(make(weight_decay=0.1, weight_decay_mask=decayed), params, grads)
    few, _ = follow(make(weight_decay=0.1, weight_decay_mask=decayed[3:7]), params[3:7], grads[3:7])
    assert_same_move(together[3:7], few, params[3:7])


@pytest.mark.skipif(jax.__version_info__ < (0, 10), reason="older XLA stores a product to sum it")
@pytest.mark.parametrize("make", [adasecant, block_adasecant])
def test_temporaries_stay_under_two_arrays(make):
    params, optimizer = [jax.ShapeDtypeStruct((256, 256), np.float32)] * 4, make()
    carry = params, jax.eval_shape(optimizer.init, params)
    step = jax.jit(stepper(optimizer), donate_argnums=0).lower(carry, params).compile()
    assert step.memory_analysis().temp_size_in_bytes < 2 * 4 * sum(x.size for x in params)


def test_importing_the_core_loads_no_extras():
    code = "import sys; from optax_adasecant import *; "
    code += "print({'flax', 'orbax', 'sklearn'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
