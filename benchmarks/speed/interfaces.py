"""The other ways in which users call an optimizer. Each returns a function to time."""

import functools
import subprocess
import sys
import tempfile
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import optax
from flax import nnx
from jax.sharding import AxisType, NamedSharding, PartitionSpec

import optax_adasecant
from benchmarks.optimizers import OPTIMIZERS, Plan
from benchmarks.quality.models import Transformer
from benchmarks.results import rounded
from benchmarks.speed import cases
from benchmarks.speed.timing import Step

Call = Callable[[], Any]
PEER = "adam"
EXPORTS = {PEER: "adam", "matrix": "matrix_adasecant", "block": "block_adasecant"}
LAYER = (128, 384), (128, 128), (128, 512), (512, 128), (128,), (512,)
MESH_SIZE = 8


def built(name: str) -> optax.GradientTransformation:
    return OPTIMIZERS[name].build(Plan())


def _layers() -> cases.Case:
    return cases.bare_update([*LAYER] * 2)


def init(name: str) -> Call:
    return functools.partial(built(name).init, _layers().params)


def eager_update(name: str) -> Call:
    case, optimizer = _layers(), built(name)
    state = Step.settled(optimizer.init(case.params))

    def update() -> Any:
        nonlocal state
        updates, state = optimizer.update(case.inputs[0], state, case.params)
        return updates, state

    return update


def diagnostics(name: str) -> Call:
    """Adam has none, so it gets the like: each leaf's mean of its second moment."""
    state: Any = built(name).init(cases.many_leaves(300).params)
    if name == PEER:
        return lambda: jax.tree.map(jnp.mean, optax.tree.get(state, "nu"))
    return lambda: optax_adasecant.diagnostics(state)


def nnx_optimizer(name: str) -> Call:
    model, optimizer = Transformer(128, 2, 32, nnx.Rngs(0)), built(name)
    settled = optimizer._replace(init=lambda params: Step.settled(optimizer.init(params)))
    wrapped = nnx.Optimizer(model, settled, wrt=nnx.Param)
    grads = jax.tree.map(jnp.sin, nnx.state(model, nnx.Param))
    step = nnx.jit(lambda model, wrapped: wrapped.update(model, grads))
    return lambda: (step(model, wrapped), nnx.state(model))


def ensemble(name: str) -> Call:
    optimizer = built(name)
    mapped = optax.GradientTransformation(jax.vmap(optimizer.init), jax.vmap(optimizer.update))
    return Step(cases.bare_update([(16, 64, 64), (16, 64)]), mapped).run


def stacked(name: str) -> Call:
    params, inputs, gradient = cases.bare_update([(12, *shape) for shape in LAYER])
    first, second = ({"stack": x} for x in inputs)
    return Step(cases.Case({"stack": params}, (first, second), gradient), built(name)).run


def embedding(rows: int, name: str) -> Call:
    return Step(cases.bare_update([(rows, 32)]), built(name)).run


def bfloat16(name: str) -> Call:
    case = _layers()
    params, inputs = jax.tree.map(jnp.bfloat16, (case.params, case.inputs))
    return Step(case._replace(params=params, inputs=inputs), built(name)).run


def mesh(name: str) -> Call:
    """Every array is split along its last axis."""
    case, optimizer = _layers(), built(name)
    devices = jax.make_mesh((4,), ("x",), (AxisType.Auto,))

    def split(x: jax.Array) -> jax.Array:
        return jax.device_put(x, NamedSharding(devices, PartitionSpec(*[None] * (x.ndim - 1), "x")))

    params, inputs = jax.tree.map(split, (case.params, case.inputs))
    with jax.set_mesh(devices):
        return Step(case._replace(params=params, inputs=inputs), optimizer).run


def experts(name: str) -> dict[str, float | None]:
    """The memory on each device, for a billion stacked weights. It is compiled and not run."""
    devices, optimizer = jax.make_mesh((MESH_SIZE,), ("x",), (AxisType.Auto,)), built(name)
    sharding = NamedSharding(devices, PartitionSpec("x"))
    shapes = (64, 2048, 4096), (64, 4096, 2048)
    params = {"stack": [jax.ShapeDtypeStruct(x, jnp.float32, sharding=sharding) for x in shapes]}

    def step(carry: Any, grads: Any) -> Any:
        updates, state = optimizer.update(grads, carry[1], carry[0])
        return optax.apply_updates(carry[0], updates), state

    with jax.set_mesh(devices):
        # The state lies where a step leaves it.
        first = jax.jit(lambda params: step((params, optimizer.init(params)), params))
        carry = jax.tree.map(
            lambda x, sharding: jax.ShapeDtypeStruct(x.shape, x.dtype, sharding=sharding),
            first.eval_shape(params),
            first.lower(params).compile().output_shardings,
        )
        memory: Any = (
            jax.jit(step, donate_argnums=0).lower(carry, params).compile().memory_analysis()
        )
    share = 4 * sum(x.size for x in params["stack"]) / MESH_SIZE
    return {
        "state_arrays": rounded(memory.argument_size_in_bytes / share - 2),
        "temporary_arrays": rounded(memory.temp_size_in_bytes / share),
    }


def _python(code: str, *arguments: str) -> None:
    subprocess.run([sys.executable, "-c", code, *arguments], check=True, capture_output=True)


def importing(name: str) -> Call:
    package = "optax" if name == PEER else "optax_adasecant"
    return lambda: _python(f"from {package} import {EXPORTS[name]}")


def _train(*arguments: str) -> None:
    _python("from optax_adasecant.training.cli import main; exit(main())", *arguments)


def training_help(name: str) -> Call:
    """Beside importing Optax."""
    return importing(name) if name == PEER else lambda: _train("--help")


def first_epoch(name: str) -> Call:
    """The whole command on the bundled digits, which is nearly all start-up."""

    def train() -> None:
        with tempfile.TemporaryDirectory() as out:
            _train("--optimizer", EXPORTS[name], "--epochs", "1", "--out", out)

    return train


INTERFACES: dict[str, Callable[[str], Call]] = {
    "`init`": init,
    "Un-jitted `update`": eager_update,
    "`diagnostics`, 300 leaves": diagnostics,
    "`nnx.Optimizer`": nnx_optimizer,
    "`vmap` over 16 models": ensemble,
    "12 stacked layers": stacked,
    "25,000-row embedding": functools.partial(embedding, 25_000),
    "250,000-row embedding": functools.partial(embedding, 250_000),
    "bfloat16 parameters": bfloat16,
}
ON_A_MESH = {"Four-device mesh": mesh}
BESIDE_MUON = stacked, mesh
COMMANDS = {"`import`": importing, "`--help`": training_help, "Training, one epoch": first_epoch}
