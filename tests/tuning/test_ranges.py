"""Integers, choices and linear ranges, in every search."""

import math
import pickle
from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from optax_adasecant.tuning import (
    Choice,
    Integer,
    Linear,
    SearchSpace,
    anneal,
    coarse_to_fine_search,
    grid_search,
    random_search,
)

QUIET = {"progress": False, "random_state": 0}
NETWORK = {
    "depth": Integer(1, 4),
    "activation": Choice(["relu", math.tanh, None]),
    "shift": Linear(-0.5, 0.5),
}
every_search = pytest.mark.parametrize(
    "search", [anneal, random_search, grid_search, coarse_to_fine_search]
)


def network(params):
    wrong = params["activation"] is not math.tanh
    return 0.05 * abs(params["depth"] - 3) + 0.1 * wrong + (params["shift"] + 0.2) ** 2


@every_search
def test_finds_the_minimum(search):
    result = search(network, NETWORK, budget=400, **QUIET)
    for found in (result.best, result.centre):
        assert found.params == pytest.approx(
            {"depth": 3, "activation": math.tanh, "shift": -0.2}, abs=0.06
        )
        assert type(found.params["depth"]) is int
    assert len(result.group) > 1
    assert "depth=3, activation=tanh" in repr(result)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(result)).points, result.points)


@every_search
@settings(max_examples=25)
@given(
    low=st.integers(-50, 50),
    span=st.integers(0, 300),
    unit=st.floats(1e-9, 1e9),
    options=st.integers(1, 5),
    budget=st.integers(1, 50),
)
def test_stays_within_ranges_and_budget(search, low, span, unit, options, budget):
    ranges = {
        "even": Integer(low, low + span),
        "log": Integer(abs(low) + 1, abs(low) + 1 + span, log=True),
        "real": Linear(low * unit, (low + span) * unit),
        "option": Choice(list("abcde"[:options])),
    }
    result = search(lambda p: p["even"] % 2 / 100, ranges, budget=budget, **QUIET)
    assert 1 <= len(result.evaluations) <= budget
    for params in (each.params for each in (*result.evaluations, result.centre)):
        assert all(ranges[n].low <= params[n] <= ranges[n].high for n in ("even", "log", "real"))
        assert [type(value) for value in params.values()] == [int, int, float, str]
        assert result.space.params(result.space.point(params)) == pytest.approx(params)


def test_ends_are_as_likely_as_the_rest_and_log_integers_go_by_ratio():
    ranges = NETWORK | {"width": Integer(10, 1000, log=True)}
    tried = [e.params for e in random_search(network, ranges, budget=2400, **QUIET).evaluations]
    for name, share in [("depth", 600), ("activation", 800)]:
        np.testing.assert_allclose(list(Counter(p[name] for p in tried).values()), share, rtol=0.12)
    assert np.median([p["width"] for p in tried]) == pytest.approx(100, rel=0.15)


@pytest.mark.parametrize("search", [grid_search, coarse_to_fine_search])
@pytest.mark.parametrize("budget", [None, 1000])
def test_a_grid_tries_each_discrete_point_once(search, budget):
    ranges = {"n": Integer(0, 3), "m": Integer(1, 4, log=True), "c": Choice(range(7))}
    result = search(lambda p: 0.5, ranges, budget=budget, **QUIET)
    tried = [tuple(each.params.values()) for each in result.evaluations]
    assert len(tried) == len(set(tried))
    assert len(tried) == 4 * 4 * 7 or budget is None
    assert {(n, c) for n, _, c in tried} == {(n, c) for n in range(4) for c in range(7)}


def test_a_grid_serves_choices_first_and_reaches_zero():
    ranges = {"dropout": Linear(0, 0.5), "c": Choice(range(6))}
    tried = [e.params for e in grid_search(lambda p: 0, ranges, budget=12, **QUIET).evaluations]
    assert {tuple(p.values()) for p in tried} == {(d, c) for d in (0, 0.5) for c in range(6)}


@every_search
def test_the_centre_never_averages_choices(search):
    ranges = {"c": Choice(["good", "bad", "as good"]), "x": Linear(0, 1)}
    result = search(lambda p: float(p["c"] == "bad"), ranges, budget=60, radius=99, **QUIET)
    assert {result.evaluations[i].params["c"] for i in result.group} == {result.best.params["c"]}
    assert result.centre.cost == 0


def test_a_cold_walk_still_tries_options_that_are_listed_far_away():
    result = anneal(lambda p: float(p["c"] != 0), {"c": Choice(range(9))}, **QUIET)
    assert max(each.params["c"] for each in result.evaluations[-150:]) >= 6


def test_a_linear_range_has_no_units():
    def centre(unit):
        ranges = {"x": Linear(-unit, 3 * unit)}
        return anneal(lambda p: (p["x"] / unit - 2) ** 2, ranges, budget=60, **QUIET).centre

    assert centre(1e-6).params["x"] * 1e6 == pytest.approx(centre(1e6).params["x"] / 1e6)


@pytest.mark.parametrize(
    "options", [[1, True, 1.0], [np.zeros(2), np.ones(3), [], {}], np.array([0.1, 0.2]), [math.nan]]
)
def test_options_may_be_any_objects(options):
    result = grid_search(lambda p: 0, {"c": Choice(options)}, **QUIET)
    assert sorted(result.points[:, 0]) == list(range(len(options)))


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ((0, 0.5), "use Linear"),
        (["relu", "tanh"], "Choice"),
        (range(1, 3), "Integer"),
        (Linear(1, 0), "low <= high"),
        (Linear(0, math.inf), "finite"),
        (Linear(math.nan, 1), "finite"),
        (Linear("0", "1"), "numbers"),
        (Integer(1, 2.5), "integers"),
        (Integer(3, 2), "low <= high"),
        (Integer(0, 8, log=True), "low >= 1"),
        (Choice([]), "at least one"),
        (Choice("relu"), "list"),
        (Choice({"a", "b"}), "list"),
    ],
)
def test_a_bad_range_is_named(given, cause):
    with pytest.raises(ValueError, match=f"'knob'.*{cause}"):
        SearchSpace({"fine": (1, 2), "knob": given})
