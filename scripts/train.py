"""Trains a maxout network; the same as `adasecant-train`."""

import sys

from optax_adasecant.training.cli import main

if __name__ == "__main__":
    sys.exit(main())
