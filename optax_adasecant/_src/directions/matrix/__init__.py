"""The direction of `matrix_adasecant`: each gradient is whitened on both sides, then averaged."""
