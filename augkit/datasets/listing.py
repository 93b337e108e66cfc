"""What every reader returns: a list of labelled images, none of them decoded yet."""

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from augkit.datasets.splitting import TEST, TRAIN, VAL

# A file's path, an encoded file in memory, or uint8 H,W,C pixels.
Item = str | memoryview | np.ndarray

SPLIT_NAMES = {
    **dict.fromkeys(["train", "training"], TRAIN),
    **dict.fromkeys(["val", "valid", "validation", "dev"], VAL),
    **dict.fromkeys(["test", "testing"], TEST),
}


@dataclass
class Listing:
    items: Sequence[Item]
    labels: np.ndarray
    class_names: list[str]
    splits: np.ndarray  # as the user gave them: TRAIN where they said nothing
    groups: Sequence[str] = ()  # "" for an image that is in no group
    notes: list[str] = field(default_factory=list)
    sizes: Sequence[tuple[int, int]] = ()  # the originals', from a reader that has shrunk them


def a_few(names: Sequence[str], most: int = 10, between: str = ", ") -> str:
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return between.join(names[:most]) + rest


def text(name: Any) -> str:
    """A name in one spelling: macOS writes é as two characters, and other systems as one."""
    return unicodedata.normalize("NFC", name.decode() if isinstance(name, bytes) else str(name))


def flat_labels(labels: Any, what: str) -> np.ndarray:
    """One whole number or string for each image, from labels shaped N, N,1 or one-hot."""
    labels = np.asarray(labels)
    if labels.dtype == object:
        labels = np.array(labels.tolist())
    if labels.ndim == 2 and labels.shape[1] == 1:
        labels = labels[:, 0]
    elif labels.ndim == 2 and np.isin(labels, (0, 1)).all() and (labels.sum(1) == 1).all():
        labels = labels.argmax(1)
    if labels.ndim != 1:
        raise ValueError(f"{what} has shape {labels.shape} and is not one-hot: give one class each")
    if labels.dtype.kind in "US":
        return np.array([text(label) for label in labels])
    if labels.dtype.kind not in "biuf" or not np.isfinite(labels).all() or (labels % 1).any():
        raise ValueError(f"{what} must be whole numbers or class names, with none missing")
    if (labels < 0).any():
        raise ValueError(f"{what} holds {labels.min()}: drop unlabelled images, and count from 0")
    return labels.astype(np.int64)


def encode_labels(labels: np.ndarray, names: Any = None) -> tuple[np.ndarray, list[str]]:
    """Labels from 0, and the class name of each. Without `names`, classes are in sorted order."""
    found, codes = np.unique(labels, return_inverse=True)
    if names is None:
        names = [str(label) for label in found]
        if all(name.isdecimal() for name in names):
            names.sort(key=int)  # so "10" comes after "9"
    else:
        names = [text(name) for name in np.ravel(names)]
        if len(set(names)) < len(names):
            raise ValueError(f"class_names holds a name twice: {a_few(names)}")
        if labels.dtype.kind == "i":
            start = int(found.tolist() == list(range(1, len(names) + 1)))
            if labels.max() - start >= len(names):
                raise ValueError(f"label {labels.max()} has no name among {len(names)} class_names")
            return labels - start, names
    numbers = {name: number for number, name in enumerate(names)}
    if unknown := [str(label) for label in found if str(label) not in numbers]:
        raise ValueError(f"these labels are not among class_names: {a_few(unknown)}")
    return np.array([numbers[str(label)] for label in found], dtype=np.int64)[codes], names
