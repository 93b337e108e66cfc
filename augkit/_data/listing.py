"""What every reader returns: a list of labelled images, none of them decoded yet."""

import os
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from numbers import Integral
from typing import Any

import numpy as np

from augkit._data.splitting import TEST, TRAIN, VAL

# A file's path, an encoded file in memory, or uint8 H,W,C pixels.
Item = str | memoryview | np.ndarray

SPLIT_NAMES = {
    **dict.fromkeys(["train", "training", "trainval"], TRAIN),
    **dict.fromkeys(["val", "valid", "validation", "dev"], VAL),
    **dict.fromkeys(["test", "testing", "holdout", "eval", "evaluation"], TEST),
}


UNLABELLED = (
    "NA",
    "N/A",
    "n/a",
    "#N/A",
    "<NA>",
    "NaN",
    "nan",
    "NULL",
    "null",
    "?",
    "-1",
    "#VALUE!",
    "#REF!",
)


@dataclass(frozen=True)
class Options:
    size: int | None
    split_seed: int
    max_train: int | None
    max_held_out: int | None
    memory_gb: float
    stream: bool
    class_level: int | None = None
    path_column: str | None = None
    label_column: str | None = None
    image_folder: str | None = None
    unlabelled: Sequence[str] | str | None = None
    centre: float = 1.0
    interpolation: str = "bilinear"

    def __post_init__(self) -> None:
        for name in ("size", "split_seed", "max_train", "max_held_out", "class_level"):
            value, least = getattr(self, name), int(name != "split_seed")
            whole = isinstance(value, Integral) and int(value) >= least
            if not whole and (value is not None or name == "split_seed"):
                raise ValueError(f"{name} must be a whole number from {least} up, not {value!r}")
        if not self.memory_gb > 0:
            raise ValueError(f"memory_gb must be above 0, not {self.memory_gb!r}")


@dataclass
class Listing:
    items: Sequence[Item]
    labels: np.ndarray
    class_names: list[str]
    splits: np.ndarray  # as the user gave them: TRAIN where they said nothing
    groups: Sequence[str] = ()  # "" for an image that is in no group
    notes: list[str] = field(default_factory=list)
    sizes: Sequence[tuple[int, int]] = ()  # the originals', from a reader that has shrunk them
    # Known once the images have been looked at and split:
    scale: tuple[int, int] | None = None  # black and white, in 16-bit files
    units: np.ndarray = field(default_factory=lambda: np.arange(0))
    for_verdict: np.ndarray = field(default_factory=lambda: np.arange(0))
    val_given: bool = True


def a_few(names: Sequence[str], most: int = 10, between: str = ", ") -> str:
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return between.join(names[:most]) + rest


def text(name: Any) -> str:
    """A name in one spelling: macOS writes é as two characters, and other systems as one.

    Bytes that are not UTF-8 show as \\xe9, so that the name can be printed and stored.
    """
    raw = os.fsencode(name if isinstance(name, bytes) else str(name))
    return unicodedata.normalize("NFC", raw.decode(errors="backslashreplace"))


def label_text(name: Any) -> str:
    """`text`, without spaces that nobody can see or tell apart."""
    return " ".join(re.sub("[\u200b\u2060\ufeff]", "", text(name)).split())


@lru_cache(maxsize=4096)
def split_of(name: str) -> int | None:
    """The one split that a name such as valid, training_set, seg_test or TrainData speaks of."""
    words = re.findall("[a-z]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", name).lower())
    found = {SPLIT_NAMES.get(re.sub("(set|data|images|dir)$", "", word)) for word in words} - {None}
    return found.pop() if len(found) == 1 else None


def as_number(name: str) -> str:
    """1.0, 01 and +1 are all 1, as a spreadsheet makes of them. Other text stays as it is."""
    return re.sub(r"^\+?(-?)0*(\d+)(\.0+|,00?)?$", r"\1\2", name)


def clean_labels(
    cells: Sequence[str] | np.ndarray, unlabelled: Sequence[str] | str | None
) -> tuple[np.ndarray, list[int], list[str]]:
    """The labels with one spelling for each class, the rows that have one, and remarks."""
    spelt = {cell: label_text(cell) for cell in set(cells)}
    meant = {x: as_number(x) for x in spelt.values()}
    if unlabelled is None:
        others = set(meant.values()) - {"", *UNLABELLED}
        signed = len(others) < 2 or any(re.fullmatch(r"-\d+", name) for name in others)
        unlabelled = [name for name in UNLABELLED if not (signed and name == "-1")]
    listed = unlabelled.split(",") if isinstance(unlabelled, str) else np.ravel(unlabelled)
    blank = {"", *(as_number(label_text(mark)) for mark in listed)}
    shortest = {meant[x]: x for x in sorted(meant, key=lambda x: (len(x), x), reverse=True)}
    name = {cell: shortest[meant[x]] for cell, x in spelt.items() if meant[x] not in blank}
    rows, notes = [row for row, cell in enumerate(cells) if cell in name], []
    if not rows:
        raise ValueError(f"none of the {len(cells):,} images has a label")
    if len(rows) < len(cells):
        marks = a_few(sorted({repr(spelt[cell]) for cell in spelt.keys() - name.keys()}))
        notes.append(f"{len(cells) - len(rows):,} unlabelled rows left out, marked {marks}")
    if merged := sorted(
        f"{str(cell)!r} as {name[cell]}" for cell in name if text(cell) != name[cell]
    ):
        notes.append(f"labels read as one class: {a_few(merged, 5)}")
    return np.array([name[cells[row]] for row in rows]), rows, notes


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
