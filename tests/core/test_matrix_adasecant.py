"""What is particular to the matrix direction: shapes, size, degenerate factors, and its gain."""

import re

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

from benchmarks.safety import trials
from benchmarks.safety.loop import cross_entropy, train
from optax_adasecant import block_adasecant, matrix_adasecant
from optax_adasecant._src.blocks.layout import Layout
from optax_adasecant._src.directions.matrix import bases
from tests.core.support import assert_finite, descend, draw, follow


@pytest.mark.parametrize(
    ("shape", "matrix"),
    [
        ((), (1, 1)),
        ((7,), (1, 7)),
        ((512, 8, 64), (512, 512)),
        ((8, 64, 512), (512, 512)),
        ((512, 3, 8, 64), (512, 1536)),
        ((3, 3, 64, 128), (576, 128)),
        ((7, 7, 3, 64), (147, 64)),
        ((1, 1, 64, 256), (64, 256)),
        ((5, 5, 6, 16), (150, 16)),
        ((5, 5, 1, 4), (25, 4)),
        ((16, 16, 3, 192), (768, 192)),
        ((1, 7, 64, 64), (448, 64)),
        ((3, 3, 256, 1), (2304, 1)),
        ((3, 3, 3, 32, 8), (864, 8)),
        ((5, 16, 32), (80, 32)),
        # As Equinox keeps them, with the outputs first.
        ((16, 6, 5, 5), (16, 150)),
        ((64, 64, 3, 3), (64, 576)),
        ((192, 3, 16, 16), (192, 768)),
    ],
)
def test_a_kernel_is_split_between_its_inputs_and_outputs(shape, matrix):
    assert Layout(shape, (), None).matrix_shape == matrix


@pytest.mark.parametrize("shape", [(3, 3, 114, 114), (3, 3, 512, 64), (7, 7, 64, 8), (9, 256, 32)])
def test_no_kernel_is_taken_for_a_vocabulary(shape):
    assert all(bases.cut(Layout(shape, (), None), 0))


def test_a_wide_kernels_inputs_are_whitened(optimized):
    whitened, plain = (trials.kernel(make()) for make in (matrix_adasecant, block_adasecant))
    assert whitened < 0.2 * plain


def state_over_adams(shapes):
    params = [jax.ShapeDtypeStruct(shape, np.float32) for shape in shapes]
    ours, adams = (jax.eval_shape(x.init, params) for x in (matrix_adasecant(), optax.adam(1)))
    return sum(x.size for x in jax.tree.leaves(ours)) / sum(x.size for x in jax.tree.leaves(adams))


@pytest.mark.parametrize("width", [64, 96, 128, 256, 768])
def test_a_transformer_needs_at_most_two_and_a_half_times_adams_state(width):
    layer = [(width, 4, width // 4)] * 3 + [(4, width // 4, width)]
    layer += [(width, 4 * width), (4 * width, width), (4 * width,), *[(width,)] * 5]
    assert state_over_adams([*layer * 4, (256, width), (width, 256), (128, width)]) <= 2.5


@pytest.mark.parametrize("shape", [(250_000, 64), (3, 10**6), (10**7,), (9973, 10_007)], ids=str)
def test_a_long_side_costs_no_more(shape):
    assert state_over_adams([shape]) < 1.51


def test_degenerate_gradients_leave_it_finite_and_able_to_learn():
    """Zero, rank one, equal singular values, and then ordinary ones."""
    params, optimizer = draw((12, 12)) / 4, matrix_adasecant()
    rank_one = jnp.outer(draw(12, 1), draw(12, 2))
    for odd in 0 * params, rank_one, jnp.eye(12), jnp.ones((12, 12)):
        middle, state = follow(optimizer, params, jnp.stack([odd] * 300))
        assert_finite((middle, state))
        end, _ = follow(optimizer, middle, draw((300, 12, 12), 3) + params, state)
        assert jnp.sum((end - middle) * params) < 0


@pytest.mark.parametrize("shape", [(24, 8), (150, 10), (40, 530)], ids=["whole", "cut", "padded"])
def test_correlated_inputs_cost_it_far_less_than_the_elementwise_direction(shape):
    features = shape[0]
    mixing = draw((3, features), 1) + 1
    truth = draw(shape, 2) / features**0.5

    def loss(w, key, _):
        own, shared = jnp.split(jax.random.normal(key, (64, features + 3)), [features], 1)
        return jnp.mean(((0.2 * own + shared @ mixing) @ (w - truth)) ** 2)

    start = draw(shape) / features**0.5
    errors = [
        np.mean((descend(make(), loss, start, 200)[-1] - truth) ** 2)
        for make in (matrix_adasecant, block_adasecant)
    ]
    assert errors[0] < 0.3 * errors[1]


@pytest.mark.parametrize("mapped", [False, True])
def test_it_decomposes_only_when_due_even_under_vmap(mapped, monkeypatch):
    calls, next_turn = [], bases.next_turn

    def counted(*arguments):
        jax.debug.callback(lambda: calls.append(1))
        return next_turn(*arguments)

    monkeypatch.setattr(bases, "next_turn", counted)
    jax.clear_caches()
    run = lambda p: follow(matrix_adasecant(), p, draw((1000, 3, 3)))[0]  # noqa: E731
    jax.block_until_ready(jax.vmap(run)(draw((2, 3, 3))) if mapped else run(draw((3, 3))))
    jax.effects_barrier()
    jax.clear_caches()
    assert len(calls) == 2 * 33  # for each side


def test_a_cpu_gets_one_decomposition_at_a_time_even_under_vmap():
    """Two batched ones can deadlock a small pool of threads."""
    params, optimizer = [draw((2, 6, 6)), draw((2, 9, 9))], matrix_adasecant()
    step = jax.jit(jax.vmap(lambda p: optimizer.update(p, optimizer.init(p), p)))
    program = jax.export.export(step, platforms=["cpu"])(params).mlir_module()
    assert set(re.findall(r"lapack_sgeqrf.* : \(tensor<(\w+)xf32>\)", program)) == {"6x6", "9x9"}


def test_row_axes_say_where_a_kernel_is_split(float64):
    kernel, grads = draw((2, 3, 10), 0, np.float64) / 4, draw((30, 2, 3, 10), 1, np.float64)
    told, _ = follow(matrix_adasecant(row_axes={"w": 1}), {"w": kernel}, {"w": grads})
    for shape, same in ((2, 30), True), ((6, 10), False):
        flat, _ = follow(matrix_adasecant(), kernel.reshape(shape), grads.reshape(30, *shape))
        assert np.allclose(told["w"].reshape(shape), flat, atol=1e-5) == same
    with pytest.raises(ValueError, match=r"row_axes is 4, .* shape \(2, 3, 10\)"):
        matrix_adasecant(row_axes=4).init(kernel)


def test_rounding_errors_do_not_drive_a_direction_that_the_loss_ignores(optimized):
    """Softmax ignores a head's mean over the classes. In bfloat16 that gets a slight gradient."""

    def loss(w, key, _):
        x, noise = jax.random.normal(key, (2, 16, 10))
        labels = jnp.argmax(3 * x + noise, 1)
        return cross_entropy(jnp.bfloat16(abs(x + 2)) @ jnp.bfloat16(w), labels)

    head = train(matrix_adasecant(), loss, draw((10, 10)) / 4, 40_000).params
    assert abs(head.mean(1)).max() < 1.5 * head.std(1).mean()
