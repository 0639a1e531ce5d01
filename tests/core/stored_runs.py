"""The runs whose states release 0.1.0 stored in `stored/0.1.0`, each after `STEPS` steps."""

import jax.numpy as jnp
import numpy as np
import optax

from optax_adasecant import adasecant, block_adasecant, secant_step

STEPS = 200
OPTIMIZERS = {
    "adasecant": adasecant(),
    "block": block_adasecant(),
    "low_memory": block_adasecant(low_memory=True),
    "orthogonalize": block_adasecant(orthogonalize=True),
    "chain": optax.chain(optax.clip_by_global_norm(10.0), secant_step(optax.scale_by_adam())),
}


def start():
    return {"b": jnp.zeros(4), "w": jnp.linspace(-0.5, 0.5, 24).reshape(6, 4)}


def batch(step):
    """Noisy rows of a linear map."""
    random = np.random.default_rng(step)
    x = random.normal(size=(8, 6)) * np.logspace(-1, 0, 6)
    y = x @ np.cos(np.arange(24)).reshape(6, 4) + 0.5 + 0.1 * random.normal(size=(8, 4))
    return jnp.asarray(x, jnp.float32), jnp.asarray(y, jnp.float32)


def loss(params, rows):
    x, y = rows
    return jnp.mean((x @ params["w"] + params["b"] - y) ** 2)
