#!/usr/bin/env bash
# On a machine with an NVIDIA GPU: runs the race, the optimizers' tests, the training command and the
# speed benchmark there. Usage: scripts/check_gpu.sh [OUT]
set -euo pipefail
out=$(realpath -m "${1:-runs/gpu}")
cd "$(dirname "$0")/.."

# Names the backend, so that a missing driver is an error and not a quiet run on the CPU.
export JAX_PLATFORMS=cuda,cpu
run() { uv run --all-extras --with "jax[cuda13]" "$@"; }

run python -m scripts.race --results "$out/race.json" --minutes 40
# The tests compare with float64 references, which TensorFloat-32 products would miss.
JAX_DEFAULT_MATMUL_PRECISION=highest run pytest tests/core
run adasecant-train --optimizer matrix_adasecant --out "$out/training" --resume
run python -m scripts.benchmark_speed --results "$out/speed.json"
