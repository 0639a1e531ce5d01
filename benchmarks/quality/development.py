"""The workloads on which our constants may be chosen. A docstring is its workload's caption."""

from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx

from benchmarks.optimizers import nadamw
from benchmarks.quality import data, models
from benchmarks.quality.data import Sources
from benchmarks.quality.task import Rows, Task, Trainer, squared_error
from optax_adasecant.maxout import MaxoutNetwork

CONTEXT = 32


def _maxout(sources: Sources, steps: int, batch_size: int, **shape: Any) -> Task:
    return Task(
        lambda rngs: MaxoutNetwork(196, 10, rescale_inputs=True, **shape, rngs=rngs),
        *data.pooled(sources.mnist),
        steps=steps,
        batch_size=batch_size,
        forward=lambda model, inputs, key: model(inputs, key),
        constrain=MaxoutNetwork.cap_column_norms,
    )


def _language_model(text: bytes, steps: int) -> Task:
    rows = data.next_bytes(text, CONTEXT)
    return Task(lambda rngs: models.Transformer(32, 2, CONTEXT, rngs), *rows, steps, batch_size=8)


def _pretrained(task: Task) -> Any:
    *_, weights = Trainer(task, nadamw).checkpoints(1e-2, seed=100)
    model = task.model(nnx.Rngs(0))
    nnx.update(model, weights.params)
    return model


def maxout(sources: Sources) -> Task:
    """Maxout, 2 × 64 × 3, dropout, on MNIST"""
    return _maxout(sources, 2000, 64, units=64, pieces=3, input_dropout=0.1, hidden_dropout=0.25)


def maxout_short(sources: Sources) -> Task:
    """The maxout net, 200 steps"""
    return replace(maxout(sources), steps=200)


def maxout_long(sources: Sources) -> Task:
    """The maxout net, 20,000 steps"""
    return replace(maxout(sources), steps=20_000)


def maxout_batch_4(sources: Sources) -> Task:
    """The maxout net, batch 4"""
    return replace(maxout(sources), steps=10_000, batch_size=4)


def maxout_deep(sources: Sources) -> Task:
    """Maxout, 16 × 32 × 2, on MNIST"""
    shape = {"depth": 16, "units": 32, "pieces": 2, "input_dropout": 0, "hidden_dropout": 0}
    return _maxout(sources, 2000, 64, **shape)


def transformer(sources: Sources) -> Task:
    """Byte transformer, 2 × 32"""
    return _language_model(data.read_text(sources.text), 1500)


def transformer_long(sources: Sources) -> Task:
    """The transformer, 10,000 steps"""
    return replace(transformer(sources), steps=10_000)


def transformer_decay(sources: Sources) -> Task:
    """The transformer, weight decay 0.1"""
    return replace(transformer(sources), weight_decay=0.1)


def fine_tune(sources: Sources) -> Task:
    """The transformer, pretrained, then tuned on new text"""
    text = data.read_text(sources.text)
    cut = len(text) * 4 // 5
    base = _pretrained(_language_model(text[:cut], 3000))
    task = _language_model(text[cut:], 200)
    return replace(task, model=lambda rngs: nnx.clone(base))


def autoencoder(sources: Sources) -> Task:
    """Tanh autoencoder, 6 layers, on MNIST"""
    rows = (Rows(x, x) for x, _ in data.pooled(sources.mnist))
    widths = (196, 96, 64, 32, 64, 96, 196)
    return Task(
        lambda rngs: models.Mlp(widths, rngs, jnp.tanh),
        *rows,
        steps=2000,
        batch_size=64,
        # With a linear output, every optimizer ends on the same principal components.
        loss=lambda outputs, targets: squared_error(nnx.sigmoid(outputs), targets),
    )


def _logistic(sources: Sources, scale: float) -> Task:
    rows = data.pooled(sources.mnist, scale)
    return Task(models.Logistic, *rows, steps=2000, batch_size=64)


def logistic_large(sources: Sources) -> Task:
    """Logistic regression on MNIST, inputs × 255"""
    return _logistic(sources, 255)


def logistic_small(sources: Sources) -> Task:
    """Logistic regression on MNIST, inputs × 0.01"""
    return _logistic(sources, 0.01)


def unscaled_inputs(sources: Sources) -> Task:
    """GELU net on 27,000 MNIST images with pixels from 0 to 255"""
    (x, y), held_out = data.pooled(sources.mnist, 255)
    train = Rows(x[:27_000], y[:27_000])
    return Task(
        lambda rngs: models.Mlp((196, 64, 10), rngs, jax.nn.gelu), train, held_out, 3000, 64
    )


def curve_fit(sources: Sources) -> Task:
    """Full-batch fit of a curve with a ripple, tanh net"""
    x = np.linspace(-2, 2, 256, dtype=np.float32)[:, None]
    rows = Rows(x, np.sin(3 * x) + 0.3 * np.sin(11 * x))
    widths = (1, 32, 32, 1)
    return Task(
        lambda rngs: models.Mlp(widths, rngs, jnp.tanh), rows, None, 4000, None, squared_error
    )


def convnet(sources: Sources) -> Task:
    """Convolutional net with batch norm, on Fashion-MNIST"""
    train, (x, y) = data.images(sources.fashion_mnist)
    return Task(models.ConvNet, train, Rows(x[:4000], y[:4000]), steps=1500, batch_size=32)


def recurrent(sources: Sources) -> Task:
    """Byte GRU, 48 units"""
    rows = data.next_bytes(data.read_text(sources.text), CONTEXT)
    return Task(lambda rngs: models.Recurrent(48, rngs), *rows, steps=1500, batch_size=8)


def embeddings(sources: Sources) -> Task:
    """Sparse skip-gram embeddings, 2,048 words"""
    rows = data.word_pairs(data.read_text(sources.text), 2048)
    return Task(lambda rngs: models.WordPairs(2048, 16, rngs), *rows, steps=2000, batch_size=256)


def adapter(sources: Sources) -> Task:
    """Rank-8 adapters that move a frozen MNIST net to Fashion-MNIST"""
    digits = data.pooled(sources.mnist)
    base = _pretrained(Task(lambda rngs: models.Mlp((196, 96, 96, 10), rngs), *digits, 1000, 64))
    rows = data.pooled(sources.fashion_mnist)
    return Task(lambda rngs: models.Adapted(base, 8, rngs), *rows, steps=2000, batch_size=64)


def small_set(sources: Sources) -> Task:
    """ReLU net that overfits 1,000 Fashion-MNIST images"""
    (x, y), held_out = data.pooled(sources.fashion_mnist)
    train = Rows(x[:1000], y[:1000])
    return Task(lambda rngs: models.Mlp((196, 64, 64, 10), rngs), train, held_out, 600, 32)


def transformer_96(sources: Sources) -> Task:
    """Byte transformer, 2 × 96, 2,048 tokens a batch"""
    train, (x, y) = data.next_bytes(data.read_text(sources.text), CONTEXT)
    return Task(
        lambda rngs: models.Transformer(96, 2, CONTEXT, rngs),
        train,
        Rows(x[:256], y[:256]),
        steps=300,
        batch_size=64,
    )


def transformer_128(sources: Sources) -> Task:
    """Transformer, 2 × 128, on 2,048 words, 2,048 tokens a batch"""
    return Task(
        lambda rngs: models.Transformer(128, 2, CONTEXT, rngs, vocabulary=2048),
        *data.next_words(data.read_text(sources.text), CONTEXT, 2048),
        steps=160,
        batch_size=64,
    )
