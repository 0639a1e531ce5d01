"""The small networks that the workloads train. Each calls its last layer `head`."""

from collections.abc import Callable, Sequence
from itertools import pairwise

import jax
import jax.numpy as jnp
from flax import nnx
from jax import Array


class Logistic(nnx.Module):
    """Softmax regression on 14 × 14 images, from zero."""

    def __init__(self, rngs: nnx.Rngs) -> None:
        self.head = nnx.Linear(196, 10, kernel_init=nnx.initializers.zeros, rngs=rngs)

    def __call__(self, x: Array) -> Array:
        return self.head(x)


class Mlp(nnx.Module):
    """Dense layers of the given widths."""

    def __init__(
        self, widths: Sequence[int], rngs: nnx.Rngs, activation: Callable = jax.nn.relu
    ) -> None:
        layers = [nnx.Linear(a, b, rngs=rngs) for a, b in pairwise(widths)]
        self.hidden, self.head, self.activation = nnx.List(layers[:-1]), layers[-1], activation

    def __call__(self, x: Array) -> Array:
        for layer in self.hidden:
            x = self.activation(layer(x))
        return self.head(x)


class Adapted(nnx.Module):
    """A frozen `Mlp` with a low-rank adapter, one factor of it zero, beside each layer."""

    def __init__(self, base: Mlp, rank: int, rngs: nnx.Rngs) -> None:
        layers = [*base.hidden, base.head]
        self.frozen = nnx.Variable([(x.kernel[...], x(jnp.zeros(x.in_features))) for x in layers])
        self.adapters = nnx.List(
            nnx.LoRA(x.in_features, rank, x.out_features, rngs=rngs) for x in layers
        )

    def __call__(self, x: Array) -> Array:
        for depth, (kernel, bias) in enumerate(self.frozen.get_value()):
            x = jax.nn.relu(x) if depth else x
            x = x @ kernel + bias + self.adapters[depth](x)
        return x


def convolve(x: Array, kernel: Array, stride: int) -> Array:
    """A 3 × 3 convolution, as a product: XLA's own is slow to differentiate on CPU."""
    size = x.shape[1]
    x = jnp.pad(x, ((0, 0), (1, 1), (1, 1), (0, 0)))
    taps = [x[:, i : i + size : stride, j : j + size : stride] for i in range(3) for j in range(3)]
    return jnp.concatenate(taps, -1) @ kernel.reshape(-1, kernel.shape[-1])


class ConvNet(nnx.Module):
    """Three strided convolutions with batch norm, for 28 × 28 images."""

    def __init__(self, rngs: nnx.Rngs) -> None:
        channels = (1, 8, 16, 32)
        self.convs = nnx.List(
            nnx.Conv(a, b, (3, 3), 2, use_bias=False, rngs=rngs) for a, b in pairwise(channels)
        )
        self.norms = nnx.List(nnx.BatchNorm(n, rngs=rngs) for n in channels[1:])
        self.head = nnx.Linear(4 * 4 * channels[-1], 10, rngs=rngs)

    def __call__(self, x: Array) -> Array:
        # Scoring also uses batch statistics, over the whole held-out set, so that no optimizer
        # is judged by running averages taken at other parameters than those it reports.
        for conv, norm in zip(self.convs, self.norms, strict=True):
            x = jax.nn.relu(norm(convolve(x, conv.kernel[...], 2)))
        return self.head(x.reshape(len(x), -1))


class _TransformerLayer(nnx.Module):
    def __init__(self, width: int, heads: int, rngs: nnx.Rngs) -> None:
        self.heads = heads
        self.attention_norm = nnx.LayerNorm(width, rngs=rngs)
        self.attention_in = nnx.Linear(width, 3 * width, use_bias=False, rngs=rngs)
        self.attention_out = nnx.Linear(width, width, rngs=rngs)
        self.mlp_norm = nnx.LayerNorm(width, rngs=rngs)
        self.mlp_in = nnx.Linear(width, 4 * width, rngs=rngs)
        self.mlp_out = nnx.Linear(4 * width, width, rngs=rngs)

    def __call__(self, x: Array) -> Array:
        x += self.attention_out(attend(self.attention_in(self.attention_norm(x)), self.heads))
        return x + self.mlp_out(jax.nn.relu(self.mlp_in(self.mlp_norm(x))))


def attend(packed: Array, heads: int) -> Array:
    """Causal attention on queries, keys and values packed along the last axis."""
    query, key, value = (x.reshape(*x.shape[:2], heads, -1) for x in jnp.split(packed, 3, -1))
    mixed = jax.nn.dot_product_attention(query, key, value, is_causal=True)
    return mixed.reshape(*packed.shape[:2], -1)


class Transformer(nnx.Module):
    """A pre-norm language model, by default over bytes."""

    def __init__(
        self, width: int, depth: int, context: int, rngs: nnx.Rngs, vocabulary: int = 256
    ) -> None:
        heads = max(2, width // 64)
        self.embed_tokens = nnx.Embed(vocabulary, width, rngs=rngs)
        self.embed_positions = nnx.Embed(context, width, rngs=rngs)
        self.layers = nnx.List(_TransformerLayer(width, heads, rngs) for _ in range(depth))
        self.norm = nnx.LayerNorm(width, rngs=rngs)
        self.head = nnx.Linear(width, vocabulary, rngs=rngs)

    def __call__(self, tokens: Array) -> Array:
        x = self.embed_tokens(tokens) + self.embed_positions.embedding[...][None]
        for layer in self.layers:
            x = layer(x)
        return self.head(self.norm(x))


class Recurrent(nnx.Module):
    """A GRU language model over bytes."""

    def __init__(self, width: int, rngs: nnx.Rngs) -> None:
        self.embed_bytes = nnx.Embed(256, width, rngs=rngs)
        self.cell = nnx.GRUCell(width, width, rngs=rngs)
        self.head = nnx.Linear(width, 256, rngs=rngs)

    def __call__(self, tokens: Array) -> Array:
        inputs = self.embed_bytes(tokens.T)
        _, states = jax.lax.scan(lambda h, x: self.cell(h, x), jnp.zeros_like(inputs[0]), inputs)
        return self.head(states.swapaxes(0, 1))


class WordPairs(nnx.Module):
    """Skip-gram: scores candidate neighbours of a word by dot products of table rows."""

    def __init__(self, words: int, width: int, rngs: nnx.Rngs) -> None:
        self.embed_words = nnx.Embed(words, width, rngs=rngs)
        self.embed_neighbours = nnx.Embed(words, width, rngs=rngs)

    def __call__(self, rows: Array) -> Array:
        return jnp.sum(self.embed_words(rows[:, :1]) * self.embed_neighbours(rows[:, 1:]), -1)
