"""Our rules, against a literal version of them and against arithmetic done by hand."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from optax_adasecant import block_adasecant, diagnostics, matrix_adasecant
from tests.core import reference

CASES = {
    "block": (block_adasecant, reference.Elementwise, {}),
    "decay and limit": (
        block_adasecant,
        reference.Elementwise,
        {"weight_decay": 0.1, "max_step": 2e-3},
    ),
    "orthogonal": (
        partial(block_adasecant, orthogonalize=True),
        partial(reference.Elementwise, orthogonalize=True),
        {},
    ),
    "matrix": (matrix_adasecant, reference.Whitened, {}),
}


@pytest.mark.parametrize("case", CASES)
def test_every_step_matches_the_reference(case, float64):
    (make, direction, options), random = CASES[case], np.random.default_rng(0)
    params = [0.1 * random.normal(size=(6, 9)), np.zeros(5), 1e-3 * random.normal(size=4)]
    noises, optimizer = (2.0, 0.01, 1.0), make(**options)
    slow = [reference.SecantStep(theta, direction(theta), **options) for theta in params]
    state, update = optimizer.init(params), jax.jit(optimizer.update)
    for step in range(400):
        problems = zip(
            params, (1.0, 3.0, 0.0) if step < 300 else (-2.0, 4.0, 0.0), noises, strict=True
        )
        grads = [x - target + noise * random.normal(size=x.shape) for x, target, noise in problems]
        expected = [rule.step(*pair) for rule, *pair in zip(slow, grads, params, strict=True)]
        deltas, state = update(grads, state, params)
        for delta, wanted in zip(deltas, expected, strict=True):
            np.testing.assert_allclose(delta, wanted, rtol=0, atol=1e-5 * np.abs(wanted).max())
        params = [x + delta for x, delta in zip(params, expected, strict=True)]
    np.testing.assert_allclose(diagnostics(state).step_size, [rule.r for rule in slow], 1e-5)
    if case == "block":
        assert set().union(*(rule.met for rule in slow)) == {"floor", "ceiling", "cap", "renewal"}


def test_two_updates_by_hand():
    optimizer, theta, grad = block_adasecant(), jnp.array([0.1, -0.1]), jnp.array([5.0, -1.0])
    # r starts at 0.075 × 0.16 × 0.1 and is pushed by exp(0.075 × 0.4); u = m/√v = ±1/3.
    first, state = optimizer.update(grad, optimizer.init(theta), theta)
    np.testing.assert_allclose(first, [-4.12182e-4, 4.12182e-4], rtol=1e-5)
    # Now z = 1, so r = 1.23655e-3 × exp(0.075 × 1.01^-0.35 × 1.4) = 1.37294e-3, and u = ±5/9.
    # γ/τ = 6/601 × 1.05/2.4 = 4.3677e-3, and e = 1 + 0.7/401 × 0.2.
    second, _ = optimizer.update(grad, state, theta + first)
    np.testing.assert_allclose(second, [-7.64813e-4, 7.64813e-4], rtol=1e-4)
