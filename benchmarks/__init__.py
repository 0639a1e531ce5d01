"""Benchmarks and experiments. They ship with the repository, not with the package."""
