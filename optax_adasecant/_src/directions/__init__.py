"""The directions that the step size can follow, one file each."""
