"""Benchmarks of the annealing tuner; `scripts/benchmark_tuning.py` runs them."""
