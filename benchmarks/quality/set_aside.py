"""The workloads that no constant of ours may be chosen on, and the networks that only they use."""

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jax import Array
from sklearn.datasets import load_sample_image

from benchmarks.quality import data, models
from benchmarks.quality.data import Sources
from benchmarks.quality.task import Rows, Task, squared_error


def transformer_256(sources: Sources) -> Task:
    """Transformer, 1 × 256, on 2,048 words, 2,048 tokens a batch, weight decay 0.1"""
    return Task(
        lambda rngs: models.Transformer(256, 1, 32, rngs, vocabulary=2048),
        *data.next_words(data.read_text(sources.text), 32, 2048),
        steps=160,
        batch_size=64,
        weight_decay=0.1,
    )


def _fashion(sources: Sources, scored: int) -> tuple[Rows, Rows]:
    train, (x, y) = data.pooled(sources.fashion_mnist)
    return train, Rows(x[:scored], y[:scored])


class _NormedConv(nnx.Module):
    def __init__(self, inputs: int, outputs: int, stride: int, rngs: nnx.Rngs) -> None:
        self.stride = stride
        self.conv = nnx.Conv(inputs, outputs, (3, 3), use_bias=False, rngs=rngs)
        self.norm = nnx.GroupNorm(outputs, 4, rngs=rngs)

    def __call__(self, x: Array) -> Array:
        return self.norm(models.convolve(x, self.conv.kernel[...], self.stride))


class ResNet(nnx.Module):
    """Two stages, each a strided convolution and a residual block, then a global average."""

    def __init__(self, rngs: nnx.Rngs) -> None:
        self.stages = nnx.List(
            nnx.List(
                _NormedConv(n, width, s, rngs) for n, s in ((inputs, 2), (width, 1), (width, 1))
            )
            for inputs, width in ((1, 16), (16, 24))
        )
        self.head = nnx.Linear(24, 10, rngs=rngs)

    def __call__(self, x: Array) -> Array:
        x = x.reshape(-1, 14, 14, 1)
        for shrink, first, second in self.stages:
            x = jax.nn.relu(shrink(x))
            x = jax.nn.relu(x + second(jax.nn.relu(first(x))))
        return self.head(x.mean((1, 2)))


def resnet(sources: Sources) -> Task:
    """Residual convnet with group norm, on Fashion-MNIST"""
    return Task(ResNet, *_fashion(sources, 1000), steps=1000, batch_size=32)


class _EncoderLayer(nnx.Module):
    def __init__(self, width: int, rngs: nnx.Rngs) -> None:
        self.norms = nnx.List(nnx.LayerNorm(width, rngs=rngs) for _ in range(2))
        self.attention = nnx.MultiHeadAttention(2, width, use_bias=False, decode=False, rngs=rngs)
        self.mlp_in = nnx.Linear(width, 2 * width, rngs=rngs)
        self.mlp_out = nnx.Linear(2 * width, width, rngs=rngs)

    def __call__(self, x: Array) -> Array:
        x += self.attention(self.norms[0](x))
        return x + self.mlp_out(jax.nn.gelu(self.mlp_in(self.norms[1](x))))


class VisionTransformer(nnx.Module):
    """Sixteen patches of 7 × 7, through Flax's own attention, whose kernels have three axes."""

    def __init__(self, width: int, rngs: nnx.Rngs) -> None:
        self.embed_patches = nnx.Linear(49, width, rngs=rngs)
        self.embed_positions = nnx.Embed(16, width, rngs=rngs)
        self.layers = nnx.List(_EncoderLayer(width, rngs) for _ in range(2))
        self.norm = nnx.LayerNorm(width, rngs=rngs)
        self.head = nnx.Linear(width, 10, rngs=rngs)

    def __call__(self, images: Array) -> Array:
        patches = images.reshape(-1, 4, 7, 4, 7).swapaxes(2, 3).reshape(-1, 16, 49)
        x = self.embed_patches(patches) + self.embed_positions.embedding[...][None]
        for layer in self.layers:
            x = layer(x)
        return self.head(self.norm(x).mean(1))


def vision_transformer(sources: Sources) -> Task:
    """Vision transformer, 2 × 48, on Fashion-MNIST, weight decay 0.05"""
    train, (x, y) = data.images(sources.fashion_mnist)
    held_out = Rows(x[:1500], y[:1500])
    return Task(
        lambda rngs: VisionTransformer(48, rngs), train, held_out, 800, 32, weight_decay=0.05
    )


def _denoise(model: models.Mlp, images: Array, key: Array | None) -> Array:
    """Predicts each image from a noisy copy and its time, on the cosine schedule."""
    time_key, noise_key = jax.random.split(jax.random.key(0) if key is None else key)
    angle = jax.random.uniform(time_key, (len(images), 1), maxval=jnp.pi / 2)
    noisy = jnp.cos(angle) * images + jnp.sin(angle) * jax.random.normal(noise_key, images.shape)
    return model(jnp.hstack([noisy, jnp.cos(angle * jnp.arange(1, 9)[None])]))


def diffusion(sources: Sources) -> Task:
    """Diffusion denoiser on MNIST, batch 1,024"""
    rows = (Rows(2 * x - 1, 2 * x - 1) for x, _ in data.pooled(sources.mnist))
    return Task(
        lambda rngs: models.Mlp((204, 128, 128, 196), rngs, jax.nn.silu),
        *rows,
        steps=300,
        batch_size=1024,
        loss=squared_error,
        forward=_denoise,
    )


class RowReader(nnx.Module):
    """An LSTM that classifies a 14 × 14 image, read two rows at a time."""

    def __init__(self, width: int, rngs: nnx.Rngs) -> None:
        self.cell = nnx.OptimizedLSTMCell(28, width, rngs=rngs)
        self.head = nnx.Linear(width, 10, rngs=rngs)

    def __call__(self, x: Array) -> Array:
        zero = jnp.zeros((len(x), self.head.in_features))
        rows = x.reshape(-1, 7, 28).swapaxes(0, 1)
        (_, hidden), _ = jax.lax.scan(lambda h, row: self.cell(h, row), (zero, zero), rows)
        return self.head(hidden)


def lstm_batch_2(sources: Sources) -> Task:
    """LSTM on rows of Fashion-MNIST, batch 2"""
    return Task(lambda rngs: RowReader(24, rngs), *_fashion(sources, 5000), 8000, batch_size=2)


def photograph_long(sources: Sources) -> Task:
    """A photograph's colours from Fourier features of position, 20,000 steps"""
    colours = np.asarray(load_sample_image("china.jpg"), np.float32) / 255
    places = np.indices(colours.shape[:2]).reshape(2, -1).T / max(colours.shape)
    angles = (places[..., None] * np.pi * 2 ** np.arange(8)).reshape(len(places), -1)
    rows = np.hstack([np.sin(angles), np.cos(angles), colours.reshape(-1, 3)], dtype=np.float32)
    held_out, train = np.split(data.sample(rows, len(rows)), [10_000])
    return Task(
        lambda rngs: models.Mlp((32, 48, 48, 48, 3), rngs),
        *(Rows(x[:, :-3], x[:, -3:]) for x in (train, held_out)),
        steps=20_000,
        batch_size=64,
        loss=squared_error,
    )


def _burgers_residual(model: models.Mlp, points: Array, key: Array | None) -> Array:
    """u_t + u u_x - 0.03 u_xx, for a u that is -sin(πx) at t = 0 and zero at x = ±1."""
    x, t = points[:, :1], points[:, 1:]

    def u(x: Array, t: Array) -> Array:
        return t * (1 - x**2) * model(jnp.hstack([x, t])) - jnp.sin(jnp.pi * x)

    one = jnp.ones_like(x)
    _, u_t = jax.jvp(lambda t: u(x, t), (t,), (one,))
    (value, u_x), (_, u_xx) = jax.jvp(
        lambda x: jax.jvp(lambda x: u(x, t), (x,), (one,)), (x,), (one,)
    )
    return u_t + value * u_x - 0.03 * u_xx


def burgers(sources: Sources) -> Task:
    """Physics-informed net for Burgers' equation"""
    points = np.random.default_rng(0).uniform((-1, 0), (1, 1), (104_000, 2)).astype(np.float32)
    return Task(
        lambda rngs: models.Mlp((2, 32, 32, 32, 1), rngs, jnp.tanh),
        *(Rows(x, np.zeros_like(x[:, :1])) for x in np.split(points, [100_000])),
        steps=2000,
        batch_size=128,
        loss=squared_error,
        forward=_burgers_residual,
    )
