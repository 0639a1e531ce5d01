"""Matrix products that skip zeros, for CPUs. They equal the dense ones up to rounding.

After dropout, 85% of MNIST's pixels are zero, and so is 90% of a maxout layer's backward signal.
"""

from typing import Any

import jax

from benchmarks.paper import native


def dot_general(inputs: jax.Array, kernel: jax.Array, *_: Any, **__: Any) -> jax.Array:
    """For the `dot_general` of an `nnx.Linear` that is given float32 rows."""
    return product(inputs, kernel)


@jax.custom_vjp
def product(inputs: jax.Array, kernel: jax.Array) -> jax.Array:
    """`inputs @ kernel`. It has a gradient, but no second derivative."""
    return _multiply(inputs, kernel)


def _multiply(sparse: jax.Array, dense: jax.Array) -> Any:
    result = jax.ShapeDtypeStruct((sparse.shape[0], dense.shape[1]), dense.dtype)
    return jax.ffi.ffi_call(native.load("sparse"), result)(sparse, dense)


def _forward(inputs: jax.Array, kernel: jax.Array) -> tuple[jax.Array, Any]:
    return _multiply(inputs, kernel), (inputs, kernel)


def _backward(factors: Any, signal: jax.Array) -> tuple[jax.Array, jax.Array]:
    inputs, kernel = factors
    return _multiply(signal, kernel.T), _multiply(inputs.T, signal)


product.defvjp(_forward, _backward)
