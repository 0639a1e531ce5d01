"""The implementation. Import the public names from `optax_adasecant`."""
