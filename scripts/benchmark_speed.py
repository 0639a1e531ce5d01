"""Measures what an update costs: `python -m scripts.benchmark_speed --help`."""

import tyro

from benchmarks.speed.suite import main

if __name__ == "__main__":
    tyro.cli(main)
