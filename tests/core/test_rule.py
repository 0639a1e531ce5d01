"""Our rules, against a literal version of them and against arithmetic done by hand."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

from optax_adasecant import block_adasecant, diagnostics, matrix_adasecant, secant_step
from tests.core import reference

CASES = {
    "block": (block_adasecant, reference.Elementwise, {}),
    "arguments": (
        block_adasecant,
        reference.Elementwise,
        {"learning_rate": 1.5, "weight_decay": 0.1, "max_step": 2e-3, "total_steps": 350},
    ),
    "orthogonal": (
        partial(block_adasecant, orthogonalize=True),
        partial(reference.Elementwise, orthogonalize=True),
        {},
    ),
    "matrix": (matrix_adasecant, reference.Whitened, {}),
    "wrapper": (partial(secant_step, optax.sgd(3, momentum=0.5)), reference.Calibrated, {}),
}
# Each block's shape, first size, two targets and noise, and the gain of what follows the optimizer.
BLOCKS = [
    ((6, 9), 0.1, (1, -2), 2, 1),
    ((5,), 0, (3, 4), 0.01, 1),
    ((5,), 1e-3, (0, 0), 1, 1),
    ((67, 6), 0.1, (0.2, 0.2), 1, 1),
    ((7, 2), 0.1, (1, 2), 0.5, 4),
    ((7, 1), 0.3, (0.2, 0.2), 1e-3, 1),
    ((2,), 1e-3, (1e-3, 1e-3), 1e-7, 1),
]
MECHANISMS = {"spike", "leash", "brake", "ceiling", "sprint", "cap", "gain", "renewal", "late row"}


def gradients(params, step, random):
    """With a change of target, an outlier, idle steps, a mask, and rows that appear late."""
    grads = [
        x - targets[step >= 300] + noise * random.normal(size=x.shape)
        for x, (_, _, targets, noise, _) in zip(params, BLOCKS, strict=True)
    ]
    grads[0] *= (1 - np.eye(6, 9)) * (1e4 if step == 150 else not 200 <= step < 205)
    grads[3][10:13] *= step > 250
    return grads


@pytest.mark.parametrize("case", CASES)
def test_every_step_matches_the_reference(case, float64):
    (make, direction, options), random = CASES[case], np.random.default_rng(0)
    params, optimizer = [size * random.normal(size=x) for x, size, *_ in BLOCKS], make(**options)
    slow = [reference.SecantStep(theta, direction(theta), **options) for theta in params]
    state, update = optimizer.init(params), jax.jit(optimizer.update)
    for step in range(400):
        grads = gradients(params, step, random)
        expected = [rule.step(*pair) for rule, *pair in zip(slow, grads, params, strict=True)]
        deltas, state = update(grads, state, params)
        for delta, wanted in zip(deltas, expected, strict=True):
            np.testing.assert_allclose(delta, wanted, rtol=0, atol=1e-5 * np.abs(wanted).max())
        params = [x + b[-1] * dx for x, dx, b in zip(params, expected, BLOCKS, strict=True)]
    step_sizes = [rule.rate * reference.decay(rule.t) for rule in slow]
    np.testing.assert_allclose(diagnostics(state).step_size, step_sizes, 1e-5)
    if case == "block":
        assert set().union(*(rule.met for rule in slow)) == MECHANISMS


def test_two_updates_by_hand():
    optimizer, theta, grad = block_adasecant(), jnp.full((5, 6), 0.1), jnp.full((5, 6), 5.0)
    # The rate starts at 0.075 × 0.11 × 0.1, and is pushed by exp(0.09 × 0.55). u = 0.68.
    first, state = optimizer.update(grad, optimizer.init(theta), theta)
    np.testing.assert_allclose(first, -5.89468e-04, rtol=1e-5)
    # Now z = 1, so the rate gains exp(0.09 × 1.01^-0.35 × 1.55) = 1.149141, and d = 0.993615.
    # u = 0.68 + 0.675743 × 0.32, e = 1 + 0.2/401, and γ is still 0.
    second, _ = optimizer.update(grad, state, theta + first)
    np.testing.assert_allclose(second, -8.87529e-04, rtol=1e-4)
