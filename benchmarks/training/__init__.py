"""Which of our optimizers the training command should start with, and what reading costs."""
