import itertools

import jax
import pytest
from hypothesis import settings

jax.config.update("jax_num_cpu_devices", 4)

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption(
        "--unoptimized",
        action="store_true",
        help="compile the core's tests without XLA's optimisations, which is quicker",
    )


_tests_run = itertools.count(1)


@pytest.fixture(autouse=True)
def room_for_code():
    """A process that keeps hundreds of compiled programs runs out of memory for more."""
    yield
    if next(_tests_run) % 20 == 0:
        jax.clear_caches()
