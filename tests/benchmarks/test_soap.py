import jax
import numpy as np
import optax
import pytest

from benchmarks.optimizers import input_axes
from benchmarks.soap import scale_by_soap


def directions(optimizer, grads):
    def step(state, grad):
        return optimizer.update(grad, state)[::-1]

    first = jax.tree.map(lambda x: x[0], grads)
    return jax.lax.scan(step, optimizer.init(first), grads)[1]


def normal(*shape):
    return np.random.default_rng(0).standard_normal(shape).astype(np.float32)


def test_it_follows_the_papers_algorithm():
    """In float64, with the mean in the parameter's own basis, as the paper has it."""
    grads, b1, b2 = normal(14, 4, 4), 0.9, 0.8
    first, *later = grads.astype(np.float64)
    left, right = (1 - b2) * first @ first.T, (1 - b2) * first.T @ first
    q_left, q_right = (np.linalg.eigh(x)[1][:, ::-1] for x in (left, right))
    mean, square, expected = np.zeros((4, 4)), np.zeros((4, 4)), [np.zeros((4, 4))]
    for t, grad in enumerate(later, start=1):
        mean = b1 * mean + (1 - b1) * grad
        square = b2 * square + (1 - b2) * (q_left.T @ grad @ q_right) ** 2
        adam = q_left.T @ mean @ q_right / (1 - b1**t) / np.sqrt(square / (1 - b2**t))
        expected.append(q_left @ adam @ q_right.T)
        left, right = b2 * left + (1 - b2) * grad @ grad.T, b2 * right + (1 - b2) * grad.T @ grad
        if t % 3 == 0:
            rows = np.argsort(-np.diag(q_left.T @ left @ q_left))
            columns = np.argsort(-np.diag(q_right.T @ right @ q_right))
            square = square[np.ix_(rows, columns)]
            q_left = np.linalg.qr(left @ q_left[:, rows])[0]
            q_right = np.linalg.qr(right @ q_right[:, columns])[0]
    found = directions(scale_by_soap(b1=b1, b2=b2, refresh_every=3), grads)
    np.testing.assert_allclose(found, expected, atol=1e-3)


@pytest.mark.parametrize("shape", [(3,), (5, 6)])
def test_what_is_not_rotated_gets_adam(shape):
    grads = normal(12, *shape)
    adam = directions(optax.scale_by_adam(0.95, 0.95), grads[1:])
    np.testing.assert_allclose(
        directions(scale_by_soap(longest_side=4), grads)[1:], adam, atol=1e-5
    )


def test_attention_kernels_are_split_between_inputs_and_outputs():
    params = {"query": normal(6, 2, 3), "out": normal(2, 3, 6)}
    blocks = scale_by_soap(input_axes).init(params).blocks
    assert [block.mean.shape for block in blocks] == [(6, 6), (6, 6)]
