"""Anything a user brings -> uint8 tensors, split three ways. Start reading at `loading.py`."""

from augkit.datasets.dataset import Dataset, Split
from augkit.datasets.embedded import gallery
from augkit.datasets.loading import load_dataset

__all__ = ["Dataset", "Split", "gallery", "load_dataset"]
