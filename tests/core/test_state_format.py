"""Users store these states. A change to their layout needs a migration, not an edit here."""

import jax
import jax.numpy as jnp
import optax
import pytest

from optax_adasecant import adasecant, block_adasecant, matrix_adasecant, secant_step

MEMORY = """
    age grad_scale slope_rms trend short_slope_rms coherence rate peak unit home
    past_mean moved asked
"""
CHORD = "count:int32[] chord:float32[3] " + " ".join(
    f"blocks.{x}:float32[1]" for x in MEMORY.split()
)
STATISTICS = """
    last_grad mean_grad mean_grad_sq mean_alpha mean_alpha_sq mean_delta mean_delta_sq
    mean_alpha_delta gamma_top gamma_bottom adagrad_sum tau
"""
LAYOUTS = [
    (
        block_adasecant(),
        f"""{CHORD} inner_state.steps:int32[]
        inner_state.mean:float32[3] inner_state.mean_sq:float32[3] births:int32[1]""",
    ),
    (
        block_adasecant(low_memory=True),
        f"""{CHORD} inner_state.steps:int32[]
        inner_state.mean:int8[3] inner_state.mean_sq:bfloat16[3] births:int32[1]""",
    ),
    (
        secant_step(optax.identity()),
        f"""{CHORD} inner_state.steps_seen:float32[1]
        inner_state.direction_size:float32[1] inner_state.agreement:float32[1]
        inner_state.last_direction:bfloat16[3] births:int32[1]""",
    ),
    (
        matrix_adasecant(),
        f"""{CHORD} inner_state.steps:int32[] inner_state.next_refresh:int32[]
        inner_state.mean:float32[3] inner_state.sides.mean_sq.0:float32[1]
        inner_state.sides.mean_sq.1:float32[3]
        inner_state.sides.basis:float32[1]
        inner_state.sides.covariance:float32[1]
        inner_state.concentration:float32[1] births:int32[1]""",
    ),
    (
        adasecant(),
        f"""0.count:int32[] {" ".join(f"0.statistics.{x}:float32[3]" for x in STATISTICS.split())}
        0.settings.last_gamma_cap:float32[] 0.settings.last_eps:float32[]
        0.settings.last_centered:float32[]""",
    ),
]


@pytest.mark.parametrize(("optimizer", "layout"), LAYOUTS, ids=range(len(LAYOUTS)))
def test_layout(optimizer, layout):
    found = [
        f"{jax.tree_util.keystr(path, simple=True, separator='.')}:{x.dtype}{list(x.shape)}"
        for path, x in jax.tree.leaves_with_path(jax.eval_shape(optimizer.init, jnp.ones(3)))
    ]
    assert found == layout.split()
