import jax
import pytest

from tests.core.support import OPTIMIZERS


@pytest.fixture(params=OPTIMIZERS)
def make(request):
    """Each exported optimizer's constructor in turn."""
    return OPTIMIZERS[request.param]


@pytest.fixture
def float64():
    jax.config.update("jax_enable_x64", True)
    yield
    jax.config.update("jax_enable_x64", False)


@pytest.fixture(scope="module", autouse=True)
def quick_compiles(pytestconfig):
    """These tests spend their time compiling, not running."""
    jax.config.update("jax_disable_most_optimizations", pytestconfig.getoption("unoptimized"))
    yield
    jax.config.update("jax_disable_most_optimizations", False)


@pytest.fixture
def optimized(quick_compiles, pytestconfig):
    """For the tests that do spend their time running."""
    jax.config.update("jax_disable_most_optimizations", False)
    yield
    jax.config.update("jax_disable_most_optimizations", pytestconfig.getoption("unoptimized"))
