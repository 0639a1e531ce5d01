"""The published rules, one at a time."""

import math
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from optax_adasecant.tuning import SearchSpace, anneal, make_spiral, penalized_cost
from optax_adasecant.tuning._annealing import accepts, propose, returns_to_best, temperature
from optax_adasecant.tuning._centre import best_index, centre_of_mass, select_group

LINE = SearchSpace({"x": (0.01, 100)})


def test_440_evaluations_cool_by_a_tenth_every_ten_steps():
    levels = np.reshape([temperature(step / 440, 440) for step in range(440)], (44, 10))
    assert np.all(levels == levels[:, :1])
    assert levels[0, 0] == 1
    np.testing.assert_allclose(levels[1:, 0] / levels[:-1, 0], 0.9, atol=1e-3)


def test_proposal_is_biased_to_the_origin_and_redrawn_when_outside():
    space = SearchSpace({"a": np.exp([-5, 15]), "b": np.exp([2, 12]), "c": np.exp([-1, 1])})
    np.testing.assert_allclose(space.origin, [0, 7, 0])
    rng = SimpleNamespace(standard_normal=lambda n: np.array([1, -1, 50]), uniform=lambda a, b: a)
    proposal = propose(np.array([5, 9, 0]), 0.1, space, rng)
    np.testing.assert_allclose(proposal, [5 + 2 - 2 * 5 / 10, 9 - 1 - 1 * 2 / 10, -1])


@pytest.mark.parametrize(
    ("rule", "score", "other", "rate"),
    [
        (accepts, 0.5, 0.5, 1),
        (accepts, 0.5, 0.46, 0.1),
        (accepts, 0.5, 0.44, 0),
        (accepts, -0.5, -0.54, 0.1),
        (accepts, -0.5, -0.56, 0),
        (accepts, -math.inf, -9, 1),
        (accepts, -math.inf, -math.inf, 0),
        (returns_to_best, 0.44, 0.5, 0.01),
        (returns_to_best, 0.46, 0.5, 0),
        (returns_to_best, -0.56, -0.5, 0.01),
        (returns_to_best, -0.54, -0.5, 0),
    ],
)
def test_move_probabilities(rule, score, other, rate):
    rng = np.random.default_rng(0)
    observed = np.mean([rule(score, other, rng) for _ in range(20_000)])
    assert observed == pytest.approx(rate, rel=0.2)


def test_a_walk_that_drifts_downhill_returns_to_the_best_point():
    scores = (0.999**step for step in range(5000))
    result = anneal(
        lambda p: 1 - next(scores), {"a": (0.1, 10)}, budget=3000, progress=False, random_state=0
    )
    assert result.path[0] == 0
    assert result.path.count(0) > 1


def test_ties_go_to_the_point_nearest_the_origin():
    points = np.array([[3.0], [-1.0], [0.0]])
    assert best_index(points, np.array([0.2, 0.2, 0.3]), LINE) == 1


def test_group_is_near_and_good():
    points = np.array([[0.0], [0.9], [1.0], [0.5], [0.1]])
    scores = np.array([0.5, 0.491, 0.5, 0.489, -np.inf])
    assert select_group(points, scores, 0, LINE, radius=1, band=0.02).tolist() == [0, 1]
    assert select_group(points, scores - 1, 0, LINE, radius=1, band=0.02).tolist() == [0, 1]


def test_centre_of_mass_weights():
    points = np.array([[0.0], [1.0]])
    assert centre_of_mass(points, np.array([0.6, 0.2])) == pytest.approx([0.25])
    assert centre_of_mass(points, np.array([-0.4, -0.8])) == pytest.approx([0.25])
    assert centre_of_mass(points, np.array([-0.4, -1.5])) == pytest.approx([0])
    assert centre_of_mass(points, np.array([-2.0, -3.0])) is None


def test_a_skilful_model_pays_the_published_cost():
    assert penalized_cost(0.03, 0.04, skill=0.8) == pytest.approx(0.03 + 0.2)
    assert penalized_cost(0.03, 0.04, weight=2, exponent=1) == pytest.approx(0.03 + 0.08)
    assert penalized_cost(0.03, 0.04, skill=0, weight=0) == 0.03


@settings(max_examples=50)
@given(
    error=st.floats(0, 0.99),
    complexity=st.floats(0, 1),
    skill=st.floats(-1, 1),
    weight=st.floats(0, 100),
)
def test_any_lower_error_beats_a_constant_predictor(error, complexity, skill, weight):
    constant = penalized_cost(1.0, 0.0, skill=0.0, weight=weight)
    assert penalized_cost(error, complexity, skill=skill, weight=weight) < constant


def test_spiral():
    X, y = make_spiral()
    assert y.tolist() == [0] * 100 + [1] * 100
    np.testing.assert_allclose(X[:100], -X[100:])
    np.testing.assert_allclose(X[99], [1, 0], atol=1e-12)
    assert np.std(make_spiral(noise=0.1, random_state=0)[0] - X) == pytest.approx(0.1, rel=0.15)
