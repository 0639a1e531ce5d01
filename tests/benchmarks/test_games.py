"""Short forms of the training that makes its own data. The safety benchmark has all the seeds."""

import jax
import numpy as np
import optax
import pytest

from benchmarks.safety import games
from optax_adasecant import block_adasecant, matrix_adasecant, secant_step

OURS = [matrix_adasecant(), block_adasecant(), secant_step(optax.scale_by_adam())]


@pytest.mark.slow
@pytest.mark.parametrize("optimizer", OURS, ids=["matrix", "block", "secant_step"])
def test_ppo_swings_the_pendulum_up_and_a_gan_does_not_collapse(optimizer):
    play = jax.jit(lambda seed: (games.pendulum(optimizer, seed), games.ring(optimizer, seed)))
    returns, modes = np.array([play(seed) for seed in range(4)]).T
    assert returns.min() > games.FAILED_RETURN
    assert modes.mean() > games.MODES / 2
