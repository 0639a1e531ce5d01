"""What our optimizers cost in time and memory, beside their peers."""
