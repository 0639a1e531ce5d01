"""Every optimizer on parameters that are split over four devices."""

import math
import re

import jax
import pytest
from jax.sharding import AxisType, NamedSharding
from jax.sharding import PartitionSpec as P

from optax_adasecant import matrix_adasecant
from tests.core.support import (
    ELEMENTWISE,
    OPTIMIZERS,
    assert_same_move,
    at,
    draw,
    follow,
    gradients,
    stepper,
)

SPECS = {
    "bias": P(),
    "large": P("x", "y"),
    "rows": P("x", None),
    "both": P("x", "y"),
    "stack": P("x", None, "y"),
}
SHAPES = {
    "bias": (80,),
    "large": (384, 352),
    "rows": (80, 72),
    "both": (72, 80),
    "stack": (2, 72, 72),
}
STACKED = dict.fromkeys(SHAPES) | {"stack": 0}
# A few numbers for each of the six blocks, and less than any shard's row or column.
MOST_EXCHANGED = 36
COLLECTIVE = r"= (.*?) (?:all-\w+|all-to-all|reduce-scatter|collective-\w+)(?:-start)?\("


@pytest.mark.parametrize("axis_type", [AxisType.Auto, AxisType.Explicit], ids=str)
@pytest.mark.parametrize("name", OPTIMIZERS)
def test_sharded_updates(name, axis_type):
    optimizer = OPTIMIZERS[name](weight_decay=0.01, stacked_axes=STACKED)
    origin = {leaf: draw(shape) / 8 for leaf, shape in SHAPES.items()}
    grads = gradients(origin, 4)
    expected, _ = follow(optimizer, origin, grads)

    mesh = jax.make_mesh((2, 2), ("x", "y"), (axis_type,) * 2, devices=jax.devices("cpu"))
    shardings = {leaf: NamedSharding(mesh, spec) for leaf, spec in SPECS.items()}
    params, *grads = (
        jax.device_put(x, shardings) for x in (origin, *(at(grads, i) for i in range(4)))
    )
    with jax.set_mesh(mesh):
        carry, step = (params, optimizer.init(params)), jax.jit(stepper(optimizer))
        program = step.lower(carry, grads[0]).compile().as_text()
        for grad in grads:
            carry = jax.block_until_ready(step(carry, grad))

    assert_same_move(carry[0], expected, origin, 0.02)
    for leaf, shape in SHAPES.items():
        state = jax.tree.leaves_with_path(carry[1])
        arrays = [x for path, x in state if x.shape == shape and "sides" not in str(path)]
        assert len(arrays) >= 2
        assert all(x.sharding.is_equivalent_to(shardings[leaf], x.ndim) for x in arrays)
    if name in ELEMENTWISE:
        shapes = re.findall(r"\[([\d,]*)\]", " ".join(re.findall(COLLECTIVE, program)))
        sizes = [math.prod(map(int, re.findall(r"\d+", shape))) for shape in shapes]
        assert 0 < max(sizes) <= MOST_EXCHANGED


@pytest.mark.parametrize("axis_type", [AxisType.Auto, AxisType.Explicit], ids=str)
@pytest.mark.parametrize("spec", [P("x"), P(None, None, "x"), P()], ids=str)
def test_the_devices_share_out_the_bases(spec, axis_type):
    optimizer = matrix_adasecant(stacked_axes=0)
    mesh = jax.make_mesh((4,), ("x",), (axis_type,), devices=jax.devices("cpu"))
    experts = jax.device_put(draw((8, 64, 64)), NamedSharding(mesh, spec))
    with jax.set_mesh(mesh):
        states = [optimizer.init(experts), jax.jit(optimizer.init)(experts)]
        end, state = jax.jit(stepper(optimizer))((experts, states[0]), experts)
    assert end.sharding.is_equivalent_to(experts.sharding, 3)
    for x in jax.tree.leaves([x.inner_state.sides for x in (*states, state)]):
        assert x.addressable_shards[0].data.size == x.size // 4
