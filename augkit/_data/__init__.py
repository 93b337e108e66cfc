"""Anything a user brings -> uint8 tensors, split three ways. Start reading at `loading.py`."""

from augkit._data.dataset import Dataset, Split
from augkit._data.embedded import gallery
from augkit._data.loading import load_dataset

__all__ = ["Dataset", "Split", "gallery", "load_dataset"]
