"""The published rule, against a literal version of it and against arithmetic done by hand."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

from optax_adasecant import adasecant, diagnostics, scale_by_adasecant
from tests.core.reference_published import Adasecant
from tests.core.support import assert_same_move, draw, follow, gradients, start, stepper

OPTIONS = [
    {},
    {"gamma_cap": 0.5},
    {"variance_reduction_start": 7},
    {"eps": 1e-4},
    {"norm_decay": 0.9},
    {"centered": True},
    {"exact_curvature": True},
    {"block_normalization": False},
    {"variance_reduction": False},
    {"outlier_detection": False},
    {"adagrad": False},
    {"exact_curvature": True, "variance_reduction": False, "norm_decay": 0.9},
    {"centered": True, "outlier_detection": False, "variance_reduction": False},
]


@pytest.mark.parametrize("options", OPTIONS, ids=str)
def test_every_step_matches_the_reference(options, float64):
    random = np.random.default_rng(0)
    theta, curvature = random.normal(size=(5, 3)), random.uniform(0.5, 5, (5, 3))
    optimizer, slow = adasecant(**options), Adasecant(theta.shape, **options)

    @jax.jit
    def update(grad, state, theta):
        return optimizer.update(grad, state, theta, obj_fn=lambda x: jnp.sum(curvature * x**4) / 4)

    state = optimizer.init(theta)
    for _ in range(80):
        grad = curvature * theta**3 + random.standard_t(3, theta.shape)
        expected = slow.step(grad, 3 * curvature * theta**2 * slow.delta_prev)
        delta, state = update(grad, state, theta)
        np.testing.assert_allclose(delta, expected, rtol=1e-7, atol=1e-13)
        theta = theta + expected
    np.testing.assert_allclose(diagnostics(state).tau, slow.tau.mean())


def test_first_update_by_hand():
    # g = α = (0.6, -0.8), E[α²] = g²/2.2, γ = 0 and Σg² < 1, so Δ = -√(ε/E[α²])·g = ∓√2.2e-6.
    optimizer = adasecant()
    delta, state = optimizer.update(jnp.array([3.0, -4.0]), optimizer.init(jnp.zeros(2)))
    np.testing.assert_allclose(delta, [-1.48324e-3, 1.48324e-3], rtol=1e-5)
    # E[g] = 0.05g and E[g²] = 0.05g², so g lies 4.4 deviations out, and τ starts afresh.
    np.testing.assert_allclose(diagnostics(state).tau, 2.2)


def test_three_updates_by_hand():
    """One element with gradients 2, 1 and 0.5, and ε = 1. Each sample has the weight 1/2.2.

    step                           1          2          3
    α = g − g_prev                 2         −1         −0.5
    E[g]                           0.1        0.145      0.16275
    E[α²]                   Eq 16  1.818182   1.446281   0.902517
    γ = √(N/D)              Eq 12  0          1.052632   1.168728
    g̃                       Eq 7   2          0.561538   0.318256
    √((E[Δ²]+1)/(E[α²]+1))  Eq 15  0.595683   0.688997   0.765722
    −E[αΔ]/(E[α²]+1)        Eq 15  0          0.221369   0.096463
    √Σg̃²                    Eq 19  2          2.077336   2.101574
    Δ                             −0.595683  −0.246087  −0.130567
    τ'                      Eq 17  (outlier)  2.2        1.916890
    then N                         0.018182   1.574020
         D                         0.016409   1.152348
         E[Δ]                     −0.270765  −0.259548
         E[Δ²]                     0.161290   0.115503
         E[αΔ]                    −0.541530  −0.183522
    """
    optimizer = adasecant(eps=1, block_normalization=False)
    state = optimizer.init(0.0)
    for grad, expected in (2.0, -0.595683), (1.0, -0.246087), (0.5, -0.130567):
        delta, state = optimizer.update(grad, state)
        assert delta == pytest.approx(expected, rel=2e-5)
    assert diagnostics(state).tau == pytest.approx(1.916890, rel=2e-5)


def test_scale_by_adasecant_keeps_the_sign_and_is_the_alias_without_its_rate():
    chained = optax.chain(scale_by_adasecant(), optax.scale(-0.5))
    runs = (follow(o, start(), gradients(start()))[0] for o in (chained, adasecant(0.5)))
    assert_same_move(*runs, start(), 1e-5)


@pytest.mark.parametrize(
    ("options", "arrays"),
    [
        ({}, 12),
        ({"variance_reduction": False}, 10),
        ({"outlier_detection": False}, 10),
        ({"adagrad": False}, 11),
        ({"variance_reduction": False, "outlier_detection": False, "adagrad": False}, 6),
    ],
)
def test_a_stage_that_is_off_keeps_no_state(options, arrays):
    state = adasecant(**options).init(jnp.ones((3, 5)))
    assert sum(x.shape == (3, 5) for x in jax.tree.leaves(state)) == arrays


def test_exact_curvature_names_what_it_lacks():
    optimizer, x = adasecant(exact_curvature=True), draw(3)
    with pytest.raises(ValueError, match="obj_fn"):
        optimizer.update(x, optimizer.init(x), x)
    with pytest.raises(ValueError, match="params"):
        optimizer.update(x, optimizer.init(x), obj_fn=jnp.sum)


def test_weight_decay_takes_a_fixed_share_of_each_weight():
    optimizer, x = adasecant(0.5, weight_decay=0.01), draw(3)
    np.testing.assert_allclose(optimizer.update(0 * x, optimizer.init(x), x)[0], -0.005 * x, 1e-6)


@pytest.mark.parametrize(
    "options",
    [
        {"eps": 0},
        {"eps": float("nan")},
        {"gamma_cap": -1},
        {"norm_decay": 1},
        {"variance_reduction_start": -1},
        {"norm_decay": 0.9, "block_normalization": False},
    ],
    ids=str,
)
def test_a_bad_option_is_named(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        adasecant(**options)


@pytest.mark.skipif(jax.default_backend() != "cpu", reason="reads the CPU compiler's loops")
def test_the_state_is_updated_in_place():
    params, optimizer = jax.ShapeDtypeStruct((48, 40), np.float32), adasecant()
    carry = params, jax.eval_shape(optimizer.init, params)
    program = jax.jit(stepper(optimizer), donate_argnums=0).lower(carry, params).compile().as_text()
    assert "f32[48,40]{1,0} fusion(" in program
    assert "f32[48,40]{1,0} copy(" not in program
