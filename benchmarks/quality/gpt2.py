"""One check at real size: fine-tuning the pretrained distilgpt2, of 82 million parameters."""

import functools
from collections.abc import Iterable
from pathlib import Path

import jax
import numpy as np
from flax import nnx
from huggingface_hub import hf_hub_download
from jax import Array
from safetensors.numpy import load_file
from tokenizers import Tokenizer

from benchmarks.optimizers import OPTIMIZERS
from benchmarks.quality import data
from benchmarks.quality.models import attend
from benchmarks.quality.task import Rows, Task, Trainer
from benchmarks.results import Results, rounded

MODEL = "distilbert/distilgpt2"
LAYERS, HEADS = 6, 12
CONTEXT = 64
RATES = {"matrix": [None], "block": [None], "adamw": [3e-5, 1e-4, 3e-4]}
UNTRAINED = "Before fine-tuning"


class Gpt2(nnx.Module):
    """GPT-2 without dropout, on weights named as in its published checkpoint."""

    def __init__(self, weights: dict[str, np.ndarray]) -> None:
        self.weights = nnx.Param(weights)

    def __call__(self, tokens: Array) -> Array:
        weights = self.weights.get_value()

        def norm(name: str, x: Array) -> Array:
            x = jax.nn.standardize(x, epsilon=1e-5)
            return x * weights[f"{name}.weight"] + weights[f"{name}.bias"]

        def dense(name: str, x: Array) -> Array:
            return x @ weights[f"{name}.weight"] + weights[f"{name}.bias"]

        x = weights["wte.weight"][tokens] + weights["wpe.weight"][: tokens.shape[1]]
        for layer in (f"h.{number}" for number in range(LAYERS)):
            packed = dense(f"{layer}.attn.c_attn", norm(f"{layer}.ln_1", x))
            x += dense(f"{layer}.attn.c_proj", attend(packed, HEADS))
            hidden = dense(f"{layer}.mlp.c_fc", norm(f"{layer}.ln_2", x))
            x += dense(f"{layer}.mlp.c_proj", jax.nn.gelu(hidden))
        return norm("ln_f", x) @ weights["wte.weight"].T


def fine_tuning(text: Path) -> Task:
    stored = load_file(hf_hub_download(MODEL, "model.safetensors"))
    weights = {
        name.removeprefix("transformer."): array
        for name, array in stored.items()
        if not name.endswith(".attn.bias")  # the causal mask, not a parameter
    }
    words = data.read_text(text).decode(errors="replace")
    tokens = np.array(Tokenizer.from_pretrained(MODEL).compile().encode(words).ids, np.int32)
    train, held_out = data.passages(tokens, CONTEXT + 1)
    rows = (Rows(x[:, :-1], x[:, 1:]) for x in (train, data.sample(held_out, 64)))
    return Task(lambda rngs: Gpt2(weights), *rows, steps=150, batch_size=2, checkpoints=1)


def saved_runs(folder: Path) -> Results:
    return Results(folder / "distilgpt2.json")


def run_name(optimizer: str, rate: float | None) -> str:
    return OPTIMIZERS[optimizer].label + (f" at {rate:.0e}" if rate else "")


def forget_runs(folder: Path, optimizers: Iterable[str]) -> None:
    names = {run_name(optimizer, rate) for optimizer in optimizers for rate in RATES[optimizer]}
    saved_runs(folder).forget(names.__contains__)


def measure(text: Path, folder: Path, optimizers: Iterable[str]) -> None:
    """Every run sees the same batches. Each takes minutes, so there is one seed."""
    task = functools.cache(lambda: fine_tuning(text))
    trainer = functools.cache(lambda optimizer: Trainer(task(), *OPTIMIZERS[optimizer].code))

    def untrained() -> float | None:
        return rounded(trainer("adamw").score(trainer("adamw").untrained(0)))

    def trained(optimizer: str, rate: float | None) -> float | None:
        return rounded(trainer(optimizer)(rate or 0.0, 0)[-1])

    saved_runs(folder).get(UNTRAINED, untrained)
    for optimizer in optimizers:
        for rate in RATES[optimizer]:
            run = functools.partial(trained, optimizer, rate)
            saved_runs(folder).get(run_name(optimizer, rate), run)
