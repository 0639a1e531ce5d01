"""The runs whose states the releases stored in `stored/`, each after `STEPS` steps."""

import jax.numpy as jnp
import numpy as np
import optax

from optax_adasecant import adasecant, block_adasecant, matrix_adasecant, secant_step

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


def layered():
    """With a stack of two layers, and a table."""
    layers = jnp.sin(jnp.arange(48.0) ** 2).reshape(2, 6, 4) / 4
    return start() | {"layers": layers, "table": jnp.cos(jnp.arange(48.0) ** 2).reshape(12, 4) / 4}


def with_kernel():
    """With a kernel that format 2 split elsewhere than between its inputs and outputs."""
    return start() | {"kernel": jnp.sin(jnp.arange(216.0) ** 2).reshape(3, 3, 6, 4) / 8}


STACKED = {"b": None, "w": None, "layers": 0, "table": None}
FORMAT_1 = {name: (optimizer, start) for name, optimizer in OPTIMIZERS.items()}
FORMAT_2 = FORMAT_1 | {
    "matrix": (matrix_adasecant(), start),
    "matrix_kernel": (matrix_adasecant(), with_kernel),
    "matrix_stacked": (matrix_adasecant(stacked_axes=STACKED), layered),
    "low_memory_stacked": (block_adasecant(low_memory=True, stacked_axes=STACKED), layered),
    "adasecant_stacked": (adasecant(norm_decay=0.9, stacked_axes=STACKED), layered),
}


def batch(step):
    """Noisy rows of a linear map."""
    random = np.random.default_rng(step)
    x = random.normal(size=(8, 6)) * np.logspace(-1, 0, 6)
    y = x @ np.cos(np.arange(24)).reshape(6, 4) + 0.5 + 0.1 * random.normal(size=(8, 4))
    return jnp.asarray(x, jnp.float32), jnp.asarray(y, jnp.float32)


def loss(params, rows):
    x, y = rows
    outputs = x @ params["w"] + params["b"]
    if "layers" in params:
        outputs += jnp.tanh(x @ params["layers"]).prod(0) + params["table"][jnp.argmax(x, 1)]
    if "kernel" in params:
        outputs += jnp.tanh(x @ params["kernel"]).mean((0, 1))
    return jnp.mean((outputs - y) ** 2)
