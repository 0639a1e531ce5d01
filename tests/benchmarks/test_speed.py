import optax
import pytest

from benchmarks.speed import cases, timing


def test_memory_is_counted_in_parameter_sized_arrays():
    found = timing.compare(cases.bare_update([(100, 100)]), {"adam": optax.adam(1e-3)}, rounds=1)
    assert found["adam"]["parameters"] == 10_000
    assert found["adam"]["state_arrays"] == pytest.approx(2, abs=1e-3)
