"""Trains maxout networks: data, the loop, placement on devices, run folders, the command line.

Import from the modules. This file imports nothing, so that the command can start, and say so, where
the `train` extra is missing.
"""
