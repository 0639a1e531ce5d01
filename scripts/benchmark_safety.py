"""Tries to ruin runs: `python -m scripts.benchmark_safety --help`."""

import tyro

from benchmarks.safety.suite import main

if __name__ == "__main__":
    tyro.cli(main)
