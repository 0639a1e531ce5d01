"""The long-secant step size: its equations, its state and its transformation."""
