"""A Llama-style language model: RMSNorm, RoPE, SwiGLU, tied embeddings and stacked layers."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from flax import nnx
from jax import Array


class Shape(NamedTuple):
    width: int
    depth: int
    heads: int
    vocabulary: int = 256


def _normed(x: Array, gain: Array) -> Array:
    wide = x.astype(jnp.float32)
    size = jnp.mean(wide**2, -1, keepdims=True)
    return (wide * jax.lax.rsqrt(size + 1e-6) * gain[None, None]).astype(x.dtype)


def _rotated(x: Array) -> Array:
    """RoPE, on `[batch, position, head, feature]`."""
    half = x.shape[-1] // 2
    angles = jnp.outer(jnp.arange(x.shape[1]), 1e4 ** -(jnp.arange(half) / half))[None, :, None]
    cos, sin, (a, b) = jnp.cos(angles), jnp.sin(angles), jnp.split(x, 2, -1)
    return jnp.concatenate([a * cos - b * sin, a * sin + b * cos], -1).astype(x.dtype)


def _attention(q: Array, k: Array, v: Array) -> Array:
    return jax.nn.dot_product_attention(_rotated(q), _rotated(k), v, is_causal=True)


class Llama(nnx.Module):
    """Its weights are float32, drawn at 0.02, and it computes in `dtype`."""

    def __init__(self, shape: Shape, rngs: nnx.Rngs, dtype: Any = jnp.float32) -> None:
        width, depth, hidden = shape.width, shape.depth, shape.width // 24 * 64

        def drawn(*sides: int) -> nnx.Param:
            return nnx.Param(0.02 * jax.random.normal(rngs.params(), sides))

        self.heads, self.dtype = shape.heads, dtype
        self.embed, self.gain = drawn(shape.vocabulary, width), nnx.Param(jnp.ones(width))
        self.stack = nnx.Dict(
            {name: drawn(depth, width, width) for name in ("q", "k", "v", "mix")}
            | {name: drawn(depth, width, hidden) for name in ("gate", "up")}
            | {"down": drawn(depth, hidden, width)}
            | {name: nnx.Param(jnp.ones((depth, width))) for name in ("gain_1", "gain_2")}
        )

    def __call__(self, tokens: Array) -> Array:
        def layer(x: Array, w: dict[str, Array]) -> tuple[Array, None]:
            def dense(x: Array, name: str) -> Array:
                return x @ w[name].astype(x.dtype)

            h = _normed(x, w["gain_1"])
            heads = (dense(h, name).reshape(*x.shape[:2], self.heads, -1) for name in "qkv")
            # Stored for the backward pass, a large batch's attention scores would fill a GPU.
            x += dense(jax.checkpoint(_attention)(*heads).reshape(x.shape), "mix")
            h = _normed(x, w["gain_2"])
            return x + dense(jax.nn.silu(dense(h, "gate")) * dense(h, "up"), "down"), None

        table = self.embed[...].astype(self.dtype)
        x, _ = jax.lax.scan(layer, table[tokens], {k: w[...] for k, w in self.stack.items()})
        return (_normed(x, self.gain[...]) @ table.T).astype(jnp.float32)
