"""Folders of images. One level of folders names the classes, and another may name the splits."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path

import numpy as np

from augkit._data.listing import (
    SPLIT_NAMES,
    Listing,
    a_few,
    encode_labels,
    label_text,
    split_of,
    text,
)
from augkit._data.splitting import SPLITS, TRAIN

SUFFIXES = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".bmp", ".gif", ".tif", ".tiff", ".webp"),
    *(".avif", ".jp2", ".ppm", ".pgm", ".pbm", ".pnm", ".heic", ".heif"),
)
CLUTTER = {"__macosx", "__pycache__", "@eadir", "thumbs.db", "desktop.ini"}
BATCH = re.compile(r"(batch|fold|part|set|site|day|session|shard)[\W_]*(\d+|\w)|(19|20)\d\d", re.I)
NO_CLASS = re.compile(r"unknown|unlabell?ed|(sample|example)s?", re.I)
Above = tuple[str, ...]  # the names of the folders above a file, from the top


def walk(folder: str, parents: Above = ()) -> Iterator[tuple[Above, str]]:
    """Each visible file, with the names of the folders above it, in one order on every system."""
    for entry in sorted(os.scandir(folder), key=lambda entry: text(entry.name)):
        if entry.name.startswith(".") or entry.name.lower() in CLUTTER:
            continue
        if not entry.is_dir():
            yield parents, entry.path
        elif entry.is_symlink() and Path(folder).resolve().is_relative_to(Path(entry).resolve()):
            continue  # a link to a folder above would never end
        else:
            yield from walk(entry.path, (*parents, label_text(entry.name)))


def names_at(level: int, folders: Counter[Above]) -> Counter[str]:
    """The folders' names at one level, and how many images lie under each."""
    names: Counter[str] = Counter()
    for above, count in folders.items():
        if len(above) > level:
            names[above[level]] += count
    return names


def split_level(folders: Counter[Above], class_level: int | None) -> int | None:
    """The level whose folders are named as splits, and leave another level for the classes."""
    for level in range(max(map(len, folders), default=0)):
        names = names_at(level, folders)
        named = {name: count for name, count in names.items() if split_of(name) is not None}
        kinds = set(map(split_of, named))
        rest = {a[:level] + a[level + 1 :] for a in folders if a[level:] and a[level] in named}
        if level == class_level or TRAIN not in kinds or len(names) < 2 or len(rest) < 2:
            continue
        inside = len({above[level:] for above in rest}) > 1  # the classes lie below the splits
        if (len(kinds) > 1 and inside) or (
            2 * sum(named.values()) > names.total() and (len(kinds) > 1 or inside)
        ):
            return level
    return None


def find_class_level(folders: Counter[Above], root: Path) -> int:
    """The first level with a choice of folders, unless those hold the same folders in turn."""
    levels = [n for n in range(max(map(len, folders), default=0)) if len(names_at(n, folders)) > 1]
    for outer, inner in pairwise(levels):
        parents = Counter(name for _, name in {(a[outer], a[inner]) for a in folders if a[inner:]})
        outers, inners = names_at(outer, folders), names_at(inner, folders)
        shared = [name for name in inners if parents[name] > 1]
        if len(shared) < 2 or 2 * sum(inners[name] for name in shared) < outers.total():
            return outer
        if all(map(BATCH.fullmatch, inners)):
            return outer
        if not all(BATCH.fullmatch(name) or split_of(name) == TRAIN for name in outers):
            raise ValueError(
                f"in {root}, the folders {a_few(sorted(outers), 5)} each hold {a_few(shared, 5)}. "
                f"Say which are the classes: class_level={outer + 1} or class_level={inner + 1}"
            )
    return levels[-1] if levels else 0


def strays(folders: Counter[Above]) -> set[Above]:
    """Folders beside the real thing: a second copy of it, or samples beside its wrapper."""
    below: dict[Above, set[str]] = defaultdict(set)
    for above in folders:
        for level, name in enumerate(above):
            below[above[:level]].add(name)
    found = set()
    for parent, names in below.items():
        real = [name for name in names if not NO_CLASS.fullmatch(name)]
        wrapped = len(real) == 1 and (*parent, real[0]) not in folders
        for name in names:
            inner = below.get((*parent, name), set())
            copy = len(names) > 2 and len(inner) >= len(names) - 1 and inner >= names - {name}
            if (copy and name not in inner) or (wrapped and name not in real):
                found.add((*parent, name))
    return {above for above in folders if any(above[:n] in found for n in range(len(above) + 1))}


def class_of(above: Above, level: int, known: dict[str, str]) -> str | None:
    """A held-out split may have other wrapper folders than the training split, or other case."""
    for name in (*above[level : level + 1], *above):
        if found := known.get(name) or known.get(name.casefold()):
            return found
    name = above[min(level, len(above) - 1)]
    return name if name and not NO_CLASS.fullmatch(name) else None


def read_folders(root: Path, files: list[tuple[Above, str]], class_level: int | None) -> Listing:
    """`files` is all that `walk` finds under `root`."""
    folders = Counter(above for above, path in files if path.lower().endswith(SUFFIXES))
    for above in strays(folders):
        del folders[above]
    level = class_level - 1 if class_level else None
    at = split_level(folders, level)
    # Each folder's split, and its path with the split's name blanked, since that is no class.
    placed: dict[Above, tuple[int | None, Above]] = {above: (TRAIN, above) for above in folders}
    if at is not None:
        placed |= {a: (split_of(a[at]), (*a[:at], "", *a[at + 1 :])) for a in folders if a[at:]}
        placed |= {a: (None, a) for a in folders if not a[at:] and any(map(split_of, a))}
    training: Counter[Above] = Counter()
    for above, (split, blanked) in placed.items():
        training.update({blanked: folders[above]} if split == TRAIN else {})
    level = find_class_level(training, root) if level is None else level
    known = {name.casefold(): name for name in names_at(level, training)}
    known |= {name: name for name in names_at(level, training)}

    found: dict[Above, tuple[int, str]] = {}
    for above, (split, blanked) in placed.items():
        own = blanked[level] if blanked[level:] else None
        if split is not None and (
            name := own if split == TRAIN else class_of(blanked, level, known)
        ):
            found[above] = split, name
    notes = []
    for split in set(range(len(SPLITS))) - {TRAIN}:
        names = {name for its, name in found.values() if its == split}
        if len(names) == 1 and not names & known.keys():  # such as test/images/
            found = {above: place for above, place in found.items() if place[0] != split}
    used = [(found[a], path) for a, path in files if a in found and path.lower().endswith(SUFFIXES)]
    classes = [name for (_, name), _ in used]
    skipped = skipped_names(root, files, {path for _, path in used}, found)
    if len(set(classes)) < 2 or (
        not class_level and set(map(str.lower, classes)) <= SPLIT_NAMES.keys()
    ):
        raise NoClasses(
            f"{root} must hold one folder of images for each of at least 2 classes, such as "
            f"cat/1.jpg or train/cat/1.jpg; found classes {sorted(set(classes))}"
            + (f" and other files: {a_few(skipped, 3)}" if skipped else "")
        )
    if level or at is not None:
        first = {split: above for above, (split, _) in reversed(found.items())}
        shown = (
            f"{'/'.join(a)} as {SPLITS[s]}, class {found[a][1]}" for s, a in sorted(first.items())
        )
        notes.append(f"folders read like {'; '.join(shown)}")
    if skipped:
        notes.append(f"skipped, as not images in a class folder: {a_few(skipped, 5)}")
    # Sorted as text, as ImageFolder does, so that a guide's classes match the user's own loader.
    labels, ordered = encode_labels(np.array(classes), sorted(set(classes)))
    splits = np.array([split for (split, _), _ in used])
    return Listing([path for _, path in used], labels, ordered, splits, notes=notes)


def skipped_names(root: Path, files: list, used: set[str], found: dict) -> list[str]:
    """A folder that is left out whole is named once."""
    whole = Counter("/".join(above) for above, _ in files if above and above not in found)
    lone = [path for above, path in files if path not in used and (not above or above in found)]
    folders = [f"{name}/ ({count:,} file{'s' * (count > 1)})" for name, count in whole.items()]
    return folders + [text(os.path.relpath(path, root)) for path in lone]


class NoClasses(ValueError):
    """The folders do not say what the classes are, though a table among them may."""
