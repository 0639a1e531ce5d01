"""The experiments of the Adasecant paper (arXiv:1412.7419), and tests of its claims."""
