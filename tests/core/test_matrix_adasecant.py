"""What is particular to the matrix direction: shapes, size, degenerate factors, and its gain."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

from optax_adasecant import block_adasecant, matrix_adasecant
from optax_adasecant._src.blocks.layout import Layout
from optax_adasecant._src.blocks.matrices import matrix_shape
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
    ],
)
def test_a_kernel_is_split_between_its_inputs_and_outputs(shape, matrix):
    assert matrix_shape(Layout(shape, ())) == matrix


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


@pytest.mark.parametrize("shape", [(24, 8), (150, 10), (40, 530)], ids=["whole", "cut", "window"])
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
    calls, eigh = [], jnp.linalg.eigh

    def counted(x):
        jax.debug.callback(lambda: calls.append(1))
        return eigh(x)

    monkeypatch.setattr(jnp.linalg, "eigh", counted)
    jax.clear_caches()
    run = lambda p: follow(matrix_adasecant(), p, draw((1000, 3, 3)))[0]  # noqa: E731
    jax.block_until_ready(jax.vmap(run)(draw((2, 3, 3))) if mapped else run(draw((3, 3))))
    jax.effects_barrier()
    jax.clear_caches()
    assert 2 * 40 < len(calls) < 2 * 65
