"""Inputs that have ruined runs, and long soaks, beside Adam."""
