"""Races the optimizers on a Llama-style model of a real size."""

import jax
import tyro

from benchmarks.large.race import main

if __name__ == "__main__":
    jax.config.update("jax_enable_compilation_cache", False)  # compiling is timed too
    tyro.cli(main)
