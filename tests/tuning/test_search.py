"""What every search promises."""

import math
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.exceptions import FitFailedWarning

from optax_adasecant.tuning import (
    SearchError,
    _search,
    anneal,
    coarse_to_fine_search,
    grid_search,
    random_search,
)

SEARCHES = [anneal, random_search, grid_search, coarse_to_fine_search]
RANGES = {"a": (1e-3, 1e3), "b": (1e-4, 1e2)}
QUIET = {"progress": False, "random_state": 0}
every_search = pytest.mark.parametrize("search", SEARCHES)


def bowl(params):
    return ((math.log(params["a"]) - 2) ** 2 + (math.log(params["b"]) + 3) ** 2) / 100


def interrupted_after(calls):
    remaining = iter(range(calls))

    def cost(params):
        if next(remaining, None) is None:
            raise KeyboardInterrupt
        return bowl(params)

    return cost


@pytest.fixture
def slow(monkeypatch):
    """Wraps a cost so that each call takes a second on a fake clock."""
    clock = SimpleNamespace(now=0.0)
    monkeypatch.setattr(_search, "time", SimpleNamespace(monotonic=lambda: clock.now))

    def wrap(cost):
        def timed(params):
            clock.now += 1
            return cost(params)

        return timed

    return wrap


@every_search
def test_finds_the_minimum(search):
    result = search(bowl, RANGES, budget=440, **QUIET)
    # 440 random points miss a box of ±1 once in ten thousand runs; the others should do better.
    tolerance = {random_search: 1.0, grid_search: 0.4}.get(search, 0.2)
    for found in (result.best, result.centre):
        np.testing.assert_allclose(result.space.point(found.params), [2, -3], atol=tolerance)
        assert found.cost == bowl(found.params)
    assert result.best.cost == result.costs.min()
    assert len(result.group) > 1
    assert result.stop_reason == "finished"


@every_search
@settings(max_examples=20)
@given(
    axes=st.lists(st.tuples(st.floats(1e-9, 1e9), st.floats(1, 1e12)), min_size=1, max_size=4),
    budget=st.integers(1, 60),
    offset=st.floats(-10, 10),
)
def test_stays_within_ranges_and_budget(search, axes, budget, offset):
    ranges = {f"p{i}": (low, low * factor) for i, (low, factor) in enumerate(axes)}
    calls = []

    def cost(params):
        calls.append(params)
        return offset + math.sin(math.log(params["p0"]))

    result = search(cost, ranges, budget=budget, **QUIET)
    assert 1 <= len(result.evaluations) <= budget
    assert len(calls) - len(result.evaluations) in (0, 1)
    assert all(low <= p[name] <= high for p in calls for name, (low, high) in ranges.items())


@every_search
def test_the_seed_decides_the_result(search):
    first, again, other = (search(bowl, RANGES, progress=False, random_state=s) for s in (1, 1, 2))
    assert first.evaluations == again.evaluations != other.evaluations


@every_search
@pytest.mark.parametrize("outcome", [lambda: math.nan, lambda: -math.inf, lambda: 1 / 0])
def test_a_failure_neither_wins_nor_stops_the_search(search, outcome):
    with pytest.warns(FitFailedWarning):
        result = search(lambda p: outcome() if p["a"] > 1 else bowl(p), RANGES, budget=100, **QUIET)
    assert len(result.evaluations) > 50
    assert all((e.failure is not None) == (e.params["a"] > 1) for e in result.evaluations)
    assert result.best.params["a"] <= 1
    assert math.isfinite(result.centre.cost)


@every_search
def test_says_why_when_all_fail(search):
    with pytest.raises(SearchError, match="× ZeroDivisionError") as raised:
        search(lambda p: 1 / 0, RANGES, budget=20, **QUIET)
    assert isinstance(raised.value.__cause__, ZeroDivisionError)
    with pytest.raises(SearchError, match="the cost was nan"):
        search(lambda p: math.nan, RANGES, budget=20, **QUIET)


@every_search
@pytest.mark.parametrize(
    ("mistake", "error"),
    [
        (lambda p: undefined, NameError),  # noqa: F821
        (lambda p: p["typo"], KeyError),
        (lambda p: p.a, AttributeError),
        (lambda p: bowl(), TypeError),
        (lambda p: __import__("optax_adasecant.typo"), ImportError),
    ],
)
def test_a_programming_error_stops_the_search_at_once(search, mistake, error):
    calls = []

    def cost(params):
        calls.append(params)
        return bowl(params) if len(calls) < 3 else mistake(params)

    with pytest.raises(error) as raised:
        search(cost, RANGES, **QUIET)
    assert len(calls) == 3
    assert str(calls[-1]) in raised.value.__notes__[0]


@pytest.mark.parametrize("returned", [None, "low", {"loss": 1}, np.ones(2)])
def test_a_cost_that_is_no_number_is_refused(returned):
    with pytest.raises(TypeError, match="must return a number"):
        anneal(lambda p: returned, RANGES, **QUIET)


def test_failures_get_one_warning_with_the_first_traceback():
    errors = [ValueError("too wide"), ValueError("too wide"), MemoryError("too deep")]

    def train(params):
        if errors:
            raise errors.pop()
        return bowl(params)

    with pytest.warns(FitFailedWarning, match="^3 of the search's evaluations failed") as caught:
        anneal(train, RANGES, budget=20, **QUIET)
    (warning,) = caught
    summary, first = str(warning.message).split("Traceback")
    assert "2 × ValueError: too wide" in summary
    assert "in train" in first and first.endswith("MemoryError: too deep\n")
    assert warning.filename == __file__


@pytest.mark.filterwarnings("error")
def test_an_infinite_cost_rules_a_point_out_quietly():
    result = anneal(lambda p: math.inf if p["a"] > 1 else bowl(p), RANGES, budget=40, **QUIET)
    assert np.isinf(result.costs).any()


def test_a_centre_that_fails_gives_way_to_the_best_point():
    costs = iter([0.1] * 50)
    with pytest.warns(FitFailedWarning, match="StopIteration"):
        result = random_search(lambda p: next(costs), {"a": (1, 2)}, budget=50, **QUIET)
    assert len(result.group) == 50
    assert result.centre is result.best


@every_search
def test_ctrl_c_keeps_the_evaluations(search):
    with pytest.warns(UserWarning, match="interrupted; keeping its 30"):
        result = search(interrupted_after(30), RANGES, **QUIET)
    assert (len(result.evaluations), result.stop_reason) == (30, "interrupted")
    assert result.best.cost == result.costs.min()


def test_ctrl_c_at_the_centre_keeps_the_evaluations():
    with pytest.warns(UserWarning, match="interrupted"):
        result = anneal(interrupted_after(440), RANGES, **QUIET)
    assert result.centre.params == anneal(bowl, RANGES, **QUIET).centre.params
    assert math.isnan(result.centre.cost)


def test_ctrl_c_with_nothing_to_keep_propagates():
    with pytest.raises(KeyboardInterrupt):
        anneal(interrupted_after(0), RANGES, **QUIET)


@every_search
def test_time_budget(search, slow):
    result = search(slow(bowl), RANGES, time_budget=7, **QUIET)
    assert (len(result.evaluations), result.stop_reason) == (7, "time_budget")


def test_time_budget_waits_briefly_for_a_first_success(slow):
    costs = iter([math.inf, math.inf, 0.5])
    assert anneal(slow(lambda p: next(costs)), RANGES, time_budget=1, **QUIET).best.cost == 0.5
    with pytest.raises(SearchError, match="All 10 "):
        anneal(slow(lambda p: math.nan), RANGES, time_budget=1, **QUIET)


def test_annealing_cools_within_its_time_budget(slow):
    result = anneal(slow(bowl), RANGES, budget=100_000, time_budget=200, **QUIET)
    assert result.points[-20:].std(axis=0).max() < 0.5


def test_details_are_kept_and_the_cost_cannot_edit_the_record():
    result = anneal(lambda p: {"cost": 0.5, "a": p.pop("a")}, RANGES, budget=5, **QUIET)
    assert [e.details for e in result.evaluations] == [
        {"a": e.params["a"]} for e in result.evaluations
    ]


def test_progress(capsys):
    anneal(bowl, RANGES, budget=12, **QUIET)
    assert capsys.readouterr().err == ""
    anneal(bowl, RANGES, budget=12)
    assert "12/12" in capsys.readouterr().err


def test_default_grid_has_unit_spacing():
    ranges = {"a": np.exp([-5.5, 15.5]), "b": np.exp([-15.5, 5.5])}
    points = grid_search(bowl, ranges, **QUIET).points
    assert len(points) == 22 * 22
    np.testing.assert_allclose(np.unique(points[:, 0]), np.arange(-5.5, 16))


def test_coarse_to_fine_halves_its_box_and_stays_in_bounds():
    result = coarse_to_fine_search(lambda p: -p["a"], {"a": (1, math.exp(16))}, rounds=3, **QUIET)
    np.testing.assert_allclose(np.sort(result.points[:, 0]), [0, 4, 8, 10, 12, 13, 14, 15, 16])


@pytest.mark.parametrize("budget", [None, 10**30])
def test_a_huge_grid_is_refused(budget):
    with pytest.raises(ValueError, match="limit of 1,000,000"):
        grid_search(bowl, dict.fromkeys("abcdefgh", (1e-09, 1000000000.0)), budget=budget)


@every_search
@pytest.mark.parametrize(
    ("ranges", "options", "cause"),
    [
        ({}, {}, "at least one name"),
        ({"a": (0, 1)}, {}, "'a' is log-scaled"),
        ({"a": (2, 1)}, {}, "low <= high"),
        ({"a": (1, math.nan)}, {}, "finite"),
        ({"a": 3}, {}, r"\(low, high\)"),
        (RANGES, {"budget": 0}, "budget"),
        (RANGES, {"budget": 2.5}, "budget"),
        (RANGES, {"time_budget": 0}, "time_budget"),
        (RANGES, {"radius": -1}, "radius"),
        (RANGES, {"band": math.nan}, "band"),
        (RANGES, {"random_state": "0"}, "random_state"),
    ],
)
def test_bad_arguments_are_named(search, ranges, options, cause):
    with pytest.raises(ValueError, match=cause):
        search(bowl, ranges, **options)
