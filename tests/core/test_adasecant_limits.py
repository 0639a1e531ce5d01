"""Where `adasecant` fails, the paper's equations fail alike, and one stage is the cause."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from optax_adasecant import adasecant
from tests.core.reference_published import Adasecant
from tests.core.support import draw, stepper

WIDTHS = {"vector": np.float32([0.05, 0.015, 0.005]), "scalar": np.float32([0.005])}
FIRST_WIDTH, STEPS = 0.1, 5000  # NumPyro's guides start at 0.1


def widths_by_numpyro(**options):
    """The widths that a mean-field guide finds, over the posterior's."""
    numpyro = pytest.importorskip("numpyro")

    def model():
        for name, width in WIDTHS.items():
            numpyro.sample(name, numpyro.distributions.Normal(0, width).to_event(1))

    infer = numpyro.infer
    guide = infer.autoguide.AutoNormal(model, init_loc_fn=infer.init_to_mean)
    svi = infer.SVI(model, guide, adasecant(**options), infer.Trace_ELBO())
    found = svi.run(jax.random.key(0), STEPS, progress_bar=False).params
    return [found[f"{name}_auto_scale"] / width for name, width in WIDTHS.items()]


def widths_by_the_equations(**options):
    """The same fit, of the widths alone, each the softplus of a parameter."""

    def fit(true):
        rule, raw = Adasecant(true.shape, **options), np.log(np.expm1(FIRST_WIDTH))
        for noise in np.random.default_rng(0).normal(size=(STEPS, true.size)):
            width = np.logaddexp(0, raw)
            raw = raw + rule.step((width * noise**2 / true**2 - 1 / width) / (1 + np.exp(-raw)))
        return np.logaddexp(0, raw) / true

    return map(fit, WIDTHS.values())


def factor_off(ratios):
    return max(ratios.max(), 1 / ratios.min())


@pytest.mark.parametrize("widths", [widths_by_numpyro, widths_by_the_equations])
def test_a_mean_field_guide_misses_the_widths(widths):
    vector, scalar = widths()
    # Under noise the steps are near √ε, and Eq 19 shortens them before every width has arrived.
    assert factor_off(vector) > 2.5
    assert max(map(factor_off, widths(adagrad=False))) < 2
    # A normalised scalar is a sign, so it settles where the gradient's median is 0: at 1.48.
    assert scalar[0] == pytest.approx(1.48, abs=0.1)
    np.testing.assert_allclose(np.concatenate([*widths(eps=1e-3, norm_decay=0.99)]), 1, atol=0.15)


BEST = np.float32(draw(20) ** 3 / np.linalg.norm(draw(20) ** 3))
FIRST = np.float32(draw(20, 1) / np.linalg.norm(draw(20, 1)))


def cosine_by_the_library(gradient):
    optimizer = adasecant()

    def step(carry, _):
        x, state = stepper(optimizer)(carry, gradient(carry[0]))
        return (x / jnp.linalg.norm(x), state), None

    return jax.lax.scan(step, (FIRST, optimizer.init(FIRST)), length=2000)[0][0] @ BEST


def cosine_by_the_equations(gradient):
    rule, x = Adasecant(FIRST.shape), FIRST
    for _ in range(2000):
        x = x + rule.step(gradient(x))
        x /= np.linalg.norm(x)
    return x @ BEST


@pytest.mark.parametrize("cosine", [cosine_by_the_library, cosine_by_the_equations])
def test_projection_onto_a_sphere_needs_the_tangent_gradient(cosine):
    # At the optimum the gradient is radial. Scaled element by element, the step no longer is.
    assert cosine(lambda x: -BEST) < 0.95
    assert cosine(lambda x: x * (x @ BEST) - BEST) > 0.999
