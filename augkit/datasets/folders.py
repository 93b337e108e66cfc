"""Class folders, with or without split folders above them."""

import os
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from augkit.datasets.listing import SPLIT_NAMES, Listing, a_few, encode_labels, text
from augkit.datasets.splitting import TRAIN

# Pillow cannot read HEIC. It is listed so that such photos are named, and not quietly left out.
SUFFIXES = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".bmp", ".gif", ".tif", ".tiff", ".webp"),
    *(".avif", ".jp2", ".ppm", ".pgm", ".pbm", ".pnm", ".heic", ".heif"),
)
CLUTTER = {"__macosx", "__pycache__", "@eadir", "thumbs.db", "desktop.ini"}


def walk(folder: str, parents: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], str]]:
    """Each visible file, with the names of the folders above it, in one order on every system."""
    for entry in sorted(os.scandir(folder), key=lambda entry: text(entry.name)):
        if entry.name.startswith(".") or entry.name.lower() in CLUTTER:
            continue
        if not entry.is_dir():
            yield parents, entry.path
        elif entry.is_symlink() and Path(folder).resolve().is_relative_to(Path(entry).resolve()):
            continue  # a link to a folder above would never end
        else:
            yield from walk(entry.path, (*parents, text(entry.name)))


def read_folders(root: Path) -> Listing:
    files = list(walk(str(root)))
    tops = {above[0] for above, path in files if above and path.lower().endswith(SUFFIXES)}
    named = {top for top in tops if top.lower() in SPLIT_NAMES}
    # Beside other folders, a "train" that holds images itself is a class, like "bus".
    has_splits = any(len(above) > 1 and above[0] in named for above, _ in files)
    has_splits = has_splits or (len(tops) > 1 and named == tops)
    if has_splits and named != tops:
        raise ValueError(
            f"{root} mixes split folders ({a_few(sorted(named))}) with others "
            f"({a_few(sorted(tops - named))}): move those out, or name them train, val or test"
        )
    depth = int(has_splits)
    items, classes, splits, skipped = [], [], [], []
    for above, path in files:
        if len(above) > depth and path.lower().endswith(SUFFIXES):
            items.append(path)
            classes.append(above[depth])
            splits.append(SPLIT_NAMES[above[0].lower()] if has_splits else TRAIN)
        else:
            skipped.append(os.path.relpath(path, root))
    if len(set(classes)) < 2:
        raise ValueError(
            f"{root} must hold one folder of images for each of at least 2 classes, such as "
            f"cat/1.jpg or train/cat/1.jpg; found classes {sorted(set(classes))}"
            + (f" and other files: {a_few(skipped, 3)}" if skipped else "")
        )
    # Sorted as text, as ImageFolder does, so that a guide's classes match the user's own loader.
    labels, names = encode_labels(np.array(classes), sorted(set(classes)))
    notes = [f"skipped, as not images in a class folder: {a_few(skipped, 5)}"] if skipped else []
    return Listing(items, labels, names, np.array(splits), notes=notes)
