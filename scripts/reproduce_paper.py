"""Reproduces the Adasecant paper: `python -m scripts.reproduce_paper --help`."""

import sys

from benchmarks.paper.cli import main

if __name__ == "__main__":
    sys.exit(main())
