"""Counts the operations that cannot share a kernel, in an update that is lowered for CUDA."""

from collections import Counter
from typing import Any

import jax
import optax
from flax import nnx

from benchmarks.optimizers import OPTIMIZERS, Plan
from benchmarks.quality.llama import Llama, Shape
from benchmarks.results import table

COUNTED = {
    "stablehlo.dot_general": "Products",
    "stablehlo.reduce": "Reductions",
    "stablehlo.custom_call": "Library calls",
}
NESTING = "stablehlo.while", "stablehlo.case"


def operations(optimizer: optax.GradientTransformation, params: Any) -> Counter[tuple[str, bool]]:
    """By name, and by whether they are inside a loop or a branch."""
    traced = jax.jit(optimizer.update).trace(params, jax.eval_shape(optimizer.init, params), params)
    module: Any = traced.lower(lowering_platforms=("cuda",)).compiler_ir()
    functions = {x.name.value: x for x in module.body.operations if hasattr(x, "entry_block")}
    counts: Counter[tuple[str, bool]] = Counter()

    def visit(parent: Any, inside: bool) -> None:
        for op in (x for region in parent.regions for block in region for x in block):
            name = op.operation.name
            counts[name, inside] += 1
            visit(
                functions[op.callee.value] if name == "func.call" else op, inside or name in NESTING
            )

    visit(functions["main"], False)
    return counts


def counts_table(shape: Shape) -> str:
    params = jax.eval_shape(lambda: nnx.state(Llama(shape, nnx.Rngs(0))))

    def row(name: str) -> list[str]:
        counts = operations(OPTIMIZERS[name].build(Plan()), params)
        cells = (f"{counts[x, False]} + {counts[x, True]}" for x in COUNTED)
        return [OPTIMIZERS[name].label, *cells, str(sum(counts[x, False] for x in NESTING))]

    names = "matrix", "block", "nadamw", "muon", "soap"
    return table(
        ["Optimizer", *COUNTED.values(), "Loops and branches"], map(row, names), padding=""
    )
