"""Data for training and prediction: one reader for each format, then splits and scaling."""

from optax_adasecant.training.data.dataset import Dataset, Split, load_dataset, prepare

__all__ = ["Dataset", "Split", "load_dataset", "prepare"]
