"""Switches off one mechanism at a time: `python -m scripts.benchmark_ablation --help`."""

import tyro

from benchmarks.ablation.suite import main

if __name__ == "__main__":
    tyro.cli(main)
