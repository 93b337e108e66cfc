"""`load_dataset`: list the images, split the list, cap it, and only then decode what is left."""

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from augkit._data import (
    archives,
    arrays,
    cache,
    copies,
    folders,
    hub,
    overlaps,
    pixels,
    splitting,
    table,
)
from augkit._data.dataset import Dataset, Split
from augkit._data.drawn import DRAWN, drawn_signs
from augkit._data.embedded import SAMPLE
from augkit._data.listing import Listing, Options, a_few, text
from augkit._data.splitting import SPLITS, TRAIN, VAL
from augkit._data.streaming import ImageFiles
from augkit._util.files import bundled

TABLES = (".csv", ".tsv", ".txt")
PHOTO_SIDE = 64  # from here on, a pretrained net is worth trying


def load_dataset(
    source: Any,
    *,
    size: int | None = None,
    split_seed: int = 0,
    max_train: int | None = None,
    max_held_out: int | None = None,
    memory_gb: float = 8.0,
    stream: bool = False,
    **reading: Any,
) -> Dataset:
    """Read labelled images into training, validation and test tensors.

    Args:
        source: a path to class folders, a CSV, a zip or an .npz; a name such as "signs-drawn",
            "fashion-sample", "cifar10" or "hf:owner/name"; (images, labels) or a dict like an
            .npz; a torch Dataset; or a loaded Dataset.
        size: Each image's centre is scaled to a square of this side. By default, images that are
            all alike and at most 128 px keep their size, and others get 64.
        split_seed: Chooses the splits that the source does not give, and what a cap keeps.
        max_train: Caps the training split.
        max_held_out: Caps validation and test, each.
        memory_gb: Images that would take more than this are refused before they are decoded.
        stream: Leaves the files of a folder or a CSV on disk, to be decoded as they are needed.
        reading: For files that are ambiguous: `class_level`, `path_column`, `label_column`,
            `image_folder` and `unlabelled`. The message that asks for one says what it means.
            `centre` (a share of each side) and `interpolation` frame images for a pretrained net.
    """
    options = Options(size, split_seed, max_train, max_held_out, memory_gb, stream, **reading)
    if isinstance(source, Dataset):
        return adjusted(source, options)
    name, listing = read(source, options)
    if stream:
        return streamed(name, listing, options)
    if not isinstance(source, str | os.PathLike) or isinstance(listing.items[0], np.ndarray):
        return build(name, listing, options)
    place = source if hub.hub_id(source) else os.path.abspath(source)
    key = place, replace(options, memory_gb=1)
    data = cache.cached(listing, key, lambda: build(name, listing, options))
    pixels.check_memory(sum(map(len, data.splits.values())), data.train.images.shape[1:], memory_gb)
    return data


def streamed(name: str, listing: Listing, options: Options) -> Dataset:
    if not all(isinstance(item, str) for item in listing.items):
        raise ValueError(f"stream needs image files, in class folders or a CSV; {name} has none")
    data = build(name, listing, options)
    data.fingerprint  # noqa: B018  (it decodes every file, so a bad one is named now)
    return data


def read(source: Any, options: Options) -> tuple[str, Listing]:
    """The source's name, and its images as the right reader lists them."""
    if isinstance(source, str | os.PathLike):
        return read_named(source, options)
    if type(source).__module__ in ("datasets.arrow_dataset", "datasets.dataset_dict"):
        return type(source).__name__, hub.read_hub(source)
    if isinstance(source, Mapping):
        return "arrays", arrays.read_arrays(source, options)
    if isinstance(source, tuple) and len(source) == 2:
        return "arrays", arrays.read_arrays({"x_train": source[0], "y_train": source[1]}, options)
    if isinstance(source, torch.utils.data.Dataset | list):
        return type(source).__name__, arrays.read_torch(source, options)
    raise TypeError(
        f"cannot load images from a {type(source).__name__}: give a name, a path, "
        "(images, labels), a dict of arrays or a torch Dataset"
    )


def read_named(source: str | os.PathLike, options: Options) -> tuple[str, Listing]:
    if source == DRAWN:
        notes = ["drawn by augkit to teach with; no claim rests on it"]
        return DRAWN, replace(arrays.read_arrays(drawn_signs(), options), notes=notes)
    if source == SAMPLE:
        return SAMPLE, arrays.read_npz(bundled("data") / f"{SAMPLE}.npz", options)
    if full_id := hub.hub_id(source):
        return str(source), hub.read_hub(hub.fetch(full_id), hub.RENAMED.get(str(source), {}))
    path = Path(os.path.abspath(os.path.expanduser(source)))
    if not source or not path.exists():
        raise FileNotFoundError(
            f"no file or folder {os.fspath(source)!r}. The named datasets are "
            f"{', '.join([DRAWN, SAMPLE, *hub.NAMED])}; "
            f"any other on the Hub is {hub.PREFIX}owner/name"
        )
    if path.is_dir():
        return text(path.name), read_folder(path, options)
    if path.suffix.lower() == ".npz":
        return text(path.stem), arrays.read_npz(path, options)
    if path.suffix.lower() in TABLES:
        return text(path.stem), table.read_table(path, options)
    if path.suffix.lower() != ".zip":
        raise ValueError(
            f"{path} is not a folder, a .csv, a .zip or an .npz: unpack or export it first"
        )
    listing = read_folder(folder := archives.unpacked(path, options.memory_gb), options)
    if not all(Path(os.path.abspath(str(item))).is_relative_to(folder) for item in listing.items):
        raise ValueError(f"the table in {path} names files outside it")
    return text(path.stem), listing


def read_folder(path: Path, options: Options) -> Listing:
    """By its class folders, or else by the one table that it holds."""
    files = list(folders.walk(str(path)))
    tables = [file for _, file in files if file.lower().endswith(TABLES[:2])]
    if len(tables) != 1 or options.class_level:
        return folders.read_folders(path, files, options.class_level)
    name, listing = text(Path(tables[0]).name), None
    if not (options.path_column or options.label_column or options.image_folder):
        with suppress(folders.NoClasses):
            listing = folders.read_folders(path, files, None)
    try:
        listed = table.read_table(Path(tables[0]), options)
    except (ValueError, FileNotFoundError) as error:
        if not listing:
            raise
        return replace(listing, notes=[*listing.notes, f"classes from the folders, since {error}"])
    if not listing:
        return replace(listed, notes=[f"labels from {name}", *listed.notes])
    by_folder = dict(zip(listing.items, listing.labels, strict=True))
    pairs = {(by_folder.get(file), y) for file, y in zip(listed.items, listed.labels, strict=True)}
    if len(pairs) > len({folder for folder, _ in pairs}):
        raise ValueError(
            f"in {path}, the folders give the classes {a_few(listing.class_names, 4)}, and {name} "
            f"gives {a_few(listed.class_names, 4)}. Pass that table, or set class_level"
        )
    return listing


def build(name: str, listing: Listing, options: Options) -> Dataset:
    labels, seed = listing.labels, int(options.split_seed)
    if len(found := np.unique(labels[listing.splits == TRAIN])) < 2:
        remarks = "".join(f"; {note}" for note in listing.notes)
        raise ValueError(
            f"{name} needs training images of at least 2 classes, not {len(found)}{remarks}"
        )
    for split in np.unique(listing.splits):
        if not np.isin(labels[listing.splits == split], found).any():
            raise ValueError(f"the {SPLITS[split]} split of {name} shares no class with train")
    if not (options.stream or options.max_train or options.max_held_out):  # refuse it at once
        shape = pixels.working_shape(listing.items, options.size, pixels.SMALL)
        pixels.check_memory(len(labels), shape, options.memory_gb)
    numbers, scale = copies.survey(listing.items)
    listing = overlaps.split_up(replace(listing, scale=scale), numbers, seed)
    if scale:
        listing.notes.append(
            "16-bit images share one scale: {:,} is black and {:,} white".format(*scale)
        )
    return decoded(name, listing, options)


def decoded(
    name: str, listing: Listing, options: Options, keep_up_to: int = pixels.SMALL
) -> Dataset:
    """Cap each split of a fully split listing, and decode the images that remain."""
    seed, notes, kept = int(options.split_seed), list(listing.notes), []
    for split, split_name in enumerate(SPLITS):
        rows = np.flatnonzero(listing.splits == split)
        cap = (options.max_train if split == TRAIN else options.max_held_out) or len(rows)
        halves = listing.for_verdict[rows] if split == VAL else None
        kept.append(rows[splitting.subset(listing.labels[rows], cap, seed, halves)])
        if cap < len(rows):
            notes.append(f"{split_name} capped at {cap:,} of {len(rows):,} images")
    items = [listing.items[row] for row in np.concatenate(kept)]
    shape = pixels.working_shape(items, options.size, keep_up_to)
    starts = np.cumsum([len(rows) for rows in kept[:-1]])
    view = pixels.View(listing.scale, options.centre, options.interpolation)
    parts: list[Any]
    if options.stream:
        paths = np.array([os.fsencode(path) for path in items])  # type: ignore[arg-type]
        parts = [ImageFiles(part, shape, view) for part in np.split(paths, starts)]
        notes.append("streamed: the files stay on disk, and are decoded for each batch")
    else:
        pixels.check_memory(len(items), shape, options.memory_gb)
        images, sizes = pixels.decode(items, shape, view)
        parts = list(map(torch.from_numpy, np.split(images, starts)))  # each pickles only itself
        notes += size_notes(listing.sizes or sizes, (shape[2], shape[1]))
    train, val, test = (
        Split(part, torch.from_numpy(listing.labels[rows]))
        for part, rows in zip(parts, kept, strict=True)
    )
    units = [torch.from_numpy(listing.units[rows]) for rows in kept]
    val = replace(val, for_verdict=torch.from_numpy(listing.for_verdict[kept[VAL]]))
    train, val = replace(train, units=units[TRAIN]), replace(val, units=units[VAL])
    some = listing.sizes or [size for size, _ in pixels.headers(items[:: 1 + len(items) // 50])]
    photos = bool(some) and min(np.median(np.min(some, 1)), *shape[1:]) >= PHOTO_SIDE
    about = list(view), bool(photos), listing.val_given
    return Dataset(train, val, test, listing.class_names, name, seed, notes, *about)


def size_notes(sizes: Sequence[pixels.Size], working: pixels.Size) -> list[str]:
    ordered = sorted(set(sizes), key=lambda size: size[0] * size[1])
    ends = dict.fromkeys(f"{width}×{height}" for width, height in (ordered[0], ordered[-1]))
    note = f"original size{'s' * (len(ends) > 1)}: {' to '.join(ends)} px"
    return [f"{note}; all are scaled to {working[0]}×{working[1]}"] * (ordered != [working])


def adjusted(data: Dataset, options: Options) -> Dataset:
    """A loaded Dataset with a size and caps applied. Its splits and their seed stay."""
    shape, parts = data.train.images.shape[2:], data.splits.values()
    caps = options.max_train, options.max_held_out, options.max_held_out
    fits = all(cap is None or len(part) <= cap for part, cap in zip(parts, caps, strict=True))
    if fits and (options.size is None or shape == (options.size, options.size)):
        return data
    if data.train.streamed:
        raise ValueError("a streamed Dataset cannot be resized or capped; pass its folder instead")
    splits = np.repeat(np.arange(3), [len(part) for part in parts])
    for_verdict = np.zeros(len(splits), dtype=bool)
    for_verdict[splits == VAL] = data.for_verdict.numpy()
    items = [image for part in parts for image in part.arrays()]
    labels = torch.cat([part.labels for part in parts]).numpy()
    units = -1 - np.arange(len(splits))
    for split, part in enumerate(parts):
        if part.units is not None:
            units[splits == split] = part.units.numpy()
    marks: dict[str, Any] = {"notes": list(data.notes), "units": units, "for_verdict": for_verdict}
    listing = Listing(items, labels, data.class_names, splits, **marks)
    options = replace(options, split_seed=data.split_seed, stream=False)
    changed = decoded(data.name, listing, options, keep_up_to=max(shape))
    return replace(changed, view=data.view, val_given=data.val_given)
