"""Compares the optimizers' final losses: `python -m scripts.benchmark --help`."""

import sys

from benchmarks.quality.cli import main

if __name__ == "__main__":
    sys.exit(main())
