"""Trains maxout networks: data, the loop, placement on devices, run folders, the command line."""
