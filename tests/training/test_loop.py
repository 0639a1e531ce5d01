import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from flax import nnx

from optax_adasecant import adasecant
from optax_adasecant.maxout import MaxoutNetwork
from optax_adasecant.training import loop
from optax_adasecant.training.data import Split
from optax_adasecant.training.optimizers import OPTIMIZERS, make_optimizer
from optax_adasecant.training.placement import Placement

KEY = jax.random.key(0)


def network(**options):
    return MaxoutNetwork(16, 3, depth=1, units=8, pieces=2, rngs=nnx.Rngs(0), **options)


def rows(count):
    inputs = np.random.default_rng(0).random((count, 16), np.float32)
    return Split(inputs, inputs[:, :3].argmax(axis=1).astype(np.int32))


@pytest.mark.parametrize("count", [7, 1025])
def test_evaluation_counts_every_row_once(count):
    model, split = network(), rows(count)
    scores = loop.make_evaluate(model)(nnx.to_pure_dict(nnx.state(model)), split)
    log_probabilities = np.asarray(jax.nn.log_softmax(model(split.inputs)))
    assert scores.nll == pytest.approx(-log_probabilities[range(count), split.labels].mean(), 1e-6)
    assert scores.error == pytest.approx(np.mean(log_probabilities.argmax(1) != split.labels), 1e-6)


@pytest.mark.parametrize(("batch_size", "steps"), [(5, 4), (100, 1)])
def test_an_epoch_trains_on_every_row(batch_size, steps):
    # Each row has an input of its own, so it alone can move that input's weights.
    split = Split(np.eye(16, dtype=np.float32), np.arange(16, dtype=np.int32) % 3)
    model, optimizer = network(input_dropout=0, hidden_dropout=0), optax.sgd(0.1)
    train_epoch = loop.make_train_epoch(model, optimizer, batch_size)
    state, losses = train_epoch(loop.init_state(model, optimizer), split, KEY)
    moved = state.params["hidden"][0]["kernel"] != model.hidden[0].kernel[...]
    assert len(losses) == steps
    assert moved.any(axis=1).all()


def test_an_epoch_donates_its_state_and_caps_the_columns():
    # Prodigy keeps the initial parameters in its state, and no buffer can be donated twice.
    model, optimizer = network(max_column_norm=0.05), optax.contrib.prodigy()
    before = loop.init_state(model, optimizer)
    after, _ = loop.make_train_epoch(model, optimizer, 10)(before, rows(30), KEY)
    assert all(leaf.is_deleted() for leaf in jax.tree.leaves(before.params))
    nnx.update(model, after.params)
    for layer in (*model.hidden, model.output):
        assert 0.045 < np.linalg.norm(layer.kernel[...], axis=0).max() <= 0.05 * (1 + 1e-6)


def test_obj_fn_is_the_loss_that_gave_the_gradient():
    def update(grads, state, params, *, obj_fn, value):
        again, grads_again = jax.value_and_grad(obj_fn)(params)
        gap = abs(again - value) + optax.tree.norm(optax.tree.sub(grads, grads_again))
        return optax.tree.scale(-0.1, grads), jnp.maximum(state, gap)

    model = network()
    optimizer = optax.GradientTransformationExtraArgs(lambda _: jnp.float32(-1), update)
    state, _ = loop.make_train_epoch(model, optimizer, 10)(
        loop.init_state(model, optimizer), rows(30), KEY
    )
    assert 0 <= state.opt_state < 1e-6


@pytest.mark.parametrize("name", [*OPTIMIZERS, "sophia"])
def test_every_optimizer_fits_the_loop(name):
    model = network()
    optimizer = optax.contrib.sophia(1e-3) if name == "sophia" else make_optimizer(name)
    before = jax.eval_shape(lambda: loop.init_state(model, optimizer))
    after, _ = jax.eval_shape(loop.make_train_epoch(model, optimizer, 10), before, rows(30), KEY)
    assert [x.shape for x in jax.tree.leaves(after)] == [x.shape for x in jax.tree.leaves(before)]


@pytest.mark.parametrize(("layout", "devices"), [("single", 1), ("fully-sharded", 4)])
def test_the_loop_lowers_for_cuda_and_tpu(layout, devices):
    model, optimizer, placement = network(dtype=jnp.bfloat16), adasecant(), Placement.create(layout)
    state = jax.eval_shape(lambda: loop.init_state(model, optimizer, placement))
    for function, arguments in (
        (loop.make_train_epoch(model, optimizer, 12, placement), (state, rows(30), KEY)),
        (loop.make_evaluate(model, placement), (state.params, rows(30))),
    ):
        exported = jax.export.export(function, platforms=["cuda", "tpu"])(*arguments)
        assert (exported.platforms, exported.nr_devices) == (("cuda", "tpu"), devices)
        assert "bf16" in exported.mlir_module()
