"""The rule of the paper: its equations and its transformation."""
