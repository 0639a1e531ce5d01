"""A maxout network (Goodfellow et al., 2013), the model of the Adasecant paper's experiments."""

import functools

import jax
import jax.numpy as jnp
from flax import nnx
from jax.typing import ArrayLike, DTypeLike


def maxout(x: jax.Array, pieces: int) -> jax.Array:
    """Splits the last axis into `pieces` equal runs and takes their elementwise maximum."""
    return functools.reduce(jnp.maximum, jnp.split(x, pieces, axis=-1))


def drop(x: jax.Array, rate: float, key: jax.Array) -> jax.Array:
    """Zeroes each element with probability `rate`, to within 2⁻¹⁶. The rest stay unscaled."""
    if rate == 0:
        return x
    # Random bits are slow on a CPU, so each 32-bit word decides two elements.
    *batch, width = x.shape
    words = jax.random.bits(key, (*batch, (width + 1) // 2), jnp.uint32)
    draws = jnp.concatenate([words >> 16, words & 0xFFFF], axis=-1)[..., :width]
    return jnp.where(draws >= round(rate * 2**16), x, 0)


def cap_columns(kernel: jax.Array, max_norm: float) -> jax.Array:
    """Shrinks each column whose Euclidean norm exceeds `max_norm` to that norm."""
    norms = jnp.sqrt(jnp.sum(kernel * kernel, axis=0))
    return kernel * (max_norm / jnp.maximum(norms, max_norm))


class MaxoutNetwork(nnx.Module):
    """Maxout layers under a linear classifier. The defaults are the paper's 2-layer network.

    The module holds parameters only. Dropout is on exactly when a call is given a key, so a loss
    can be evaluated twice on the same masks, as curvature-based optimizers need.

    Args:
      features: Length of an input row.
      classes: Number of logits.
      depth: Number of maxout layers.
      units: Outputs of each maxout layer.
      pieces: Linear pieces that each unit takes the maximum of.
      input_dropout: Probability of dropping an input.
      hidden_dropout: Probability of dropping a hidden unit. Kept units are scaled up to match.
      rescale_inputs: Whether kept inputs are scaled up too. The paper's authors do not.
      max_column_norm: The bound that `cap_column_norms` enforces, or None for no bound.
      dtype: Precision of the layers' arithmetic. Parameters and logits are always float32.
      rngs: Source of the initial weights, which are drawn from N(0, 0.05²).
    """

    def __init__(
        self,
        features: int,
        classes: int,
        *,
        depth: int = 2,
        units: int = 240,
        pieces: int = 5,
        input_dropout: float = 0.2,
        hidden_dropout: float = 0.5,
        rescale_inputs: bool = False,
        max_column_norm: float | None = 1.9365,
        dtype: DTypeLike = jnp.float32,
        rngs: nnx.Rngs,
    ) -> None:
        names = ("features", "classes", "depth", "units", "pieces")
        for name, size in zip(names, (features, classes, depth, units, pieces), strict=True):
            if size < 1:
                raise ValueError(f"{name} must be at least 1, got {size}")
        for name, rate in (("input_dropout", input_dropout), ("hidden_dropout", hidden_dropout)):
            if not 0 <= rate < 1:
                raise ValueError(f"{name} must lie in [0, 1), got {rate}")
        if max_column_norm is not None and not 0 < max_column_norm < float("inf"):
            raise ValueError(f"max_column_norm must be positive and finite, got {max_column_norm}")

        self.pieces = pieces
        self.input_dropout = input_dropout
        self.hidden_dropout = hidden_dropout
        self.rescale_inputs = rescale_inputs
        self.max_column_norm = max_column_norm

        linear = functools.partial(
            nnx.Linear, kernel_init=nnx.initializers.normal(0.05), dtype=dtype, rngs=rngs
        )
        fan_ins = [features] + [units] * (depth - 1)
        self.hidden = nnx.List([linear(fan_in, pieces * units) for fan_in in fan_ins])
        self.output = linear(units, classes)

    def __call__(self, inputs: ArrayLike, dropout_key: jax.Array | None = None) -> jax.Array:
        """Maps `[..., features]` to logits, `[..., classes]`; with dropout if given a key."""
        x = jnp.asarray(inputs)
        if dropout_key is not None:
            x = drop(x, self.input_dropout, jax.random.fold_in(dropout_key, 0))
            if self.rescale_inputs:
                x = x / (1 - self.input_dropout)
        for number, layer in enumerate(self.hidden, start=1):
            x = maxout(layer(x), self.pieces)
            if dropout_key is not None:
                x = drop(x, self.hidden_dropout, jax.random.fold_in(dropout_key, number))
                x = x / (1 - self.hidden_dropout)
        return self.output(x).astype(jnp.float32)

    def cap_column_norms(self) -> None:
        """Enforces `max_column_norm` on every weight matrix, in place. Call after each update."""
        if self.max_column_norm is not None:
            for layer in (*self.hidden, self.output):
                layer.kernel[...] = cap_columns(layer.kernel[...], self.max_column_norm)
