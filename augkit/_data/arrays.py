"""Images that are already in memory: arrays, an .npz file, or a torch Dataset."""

import io
import re
import zipfile
import zlib
from collections.abc import Mapping, Sized
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image

from augkit._data import pixels
from augkit._data.archives import check_unpacked_size
from augkit._data.listing import (
    SPLIT_NAMES,
    Listing,
    Options,
    clean_labels,
    encode_labels,
    flat_labels,
)
from augkit._data.splitting import SPLITS, TRAIN

CHANNELS = (1, 3, 4)
KEY = re.compile(
    f"(?:(?P<before>{'|'.join(SPLIT_NAMES)})(?:set)?)?"
    "(?:(?P<x>x|images?|imgs?|data|inputs|features)|y|labels?|targets?"
    "|(?P<names>classnames|classes|labelnames|targetnames|categories))"
    f"(?P<after>{'|'.join(SPLIT_NAMES)})?"
)


def to_numpy(values: Any, what: str) -> np.ndarray:
    try:
        return np.asarray(values.detach().cpu() if isinstance(values, torch.Tensor) else values)
    except ValueError:
        raise ValueError(f"{what} is not one array: its entries differ in shape") from None


def channels_last(images: Any, what: str) -> np.ndarray:
    """uint8 N,H,W,C. Where both layouts fit, a tensor is N,C,H,W and an array N,H,W,C."""
    array = to_numpy(images, what)
    if array.ndim == 3:
        array = array[..., None]
    elif array.ndim == 4 and array.shape[1] in CHANNELS:
        first = isinstance(images, torch.Tensor) and array.shape[1] < 4
        array = array.transpose(0, 2, 3, 1) if first or array.shape[3] not in CHANNELS else array
    if array.ndim != 4 or array.shape[3] not in CHANNELS or array.size == 0:
        raise ValueError(
            f"{what} has shape {tuple(np.shape(images))}: images must be N,H,W, or N,H,W,C or "
            "N,C,H,W with 1, 3 or 4 channels, and not empty"
        )
    return pixels.as_bytes(array, what)


def usual_keys(arrays: Mapping[str, Any]) -> dict[str, str]:
    """Which key holds x_train, y_val and so on: X_train, train_images and labels will all do."""
    if set(arrays) == {"arr_0", "arr_1"}:  # as np.savez(path, images, labels) names them
        return {"x_train": "arr_0", "y_train": "arr_1"}
    found: dict[str, str] = {}
    for key in sorted(arrays, key=lambda key: not re.match("[xy]_|class_names", str(key))):
        if match := KEY.fullmatch(re.sub(r"[\W_]", "", str(key).lower())):
            split = SPLITS[SPLIT_NAMES[match["before"] or match["after"] or "train"]]
            role = "class_names" if match["names"] else f"{'x' if match['x'] else 'y'}_{split}"
            if match["names"] and key != role and len(np.unique(arrays[key])) < len(arrays[key]):
                role = f"y_{split}"  # `classes` may also hold one for each image
            if found.setdefault(role, key) not in (key, role):
                raise ValueError(
                    f"{found[role]} and {key} could both be {role}: rename one to that"
                )
    return found


def read_arrays(source: Mapping[str, Any], options: Options) -> Listing:
    """`x_train` and `y_train`; optionally the same for `val` and `test`, and `class_names`."""
    keys = usual_keys(source)
    arrays = {role: source[key] for role, key in keys.items()}
    given = [name for name in SPLITS if f"x_{name}" in arrays or f"y_{name}" in arrays]
    notes = []
    if "x_test" in arrays and "y_test" not in arrays:  # as in a competition: it has no labels
        given.remove("test")
        del keys["x_test"]
    wanted = [f"{axis}_{name}" for name in given or ["train"] for axis in "xy"]
    if missing := [key for key in wanted if key not in arrays]:
        raise ValueError(f"the arrays lack {' and '.join(missing)}; found {list(source)}")
    items: list[np.ndarray] = []
    labels, splits = [], []
    for name in given:
        x = channels_last(arrays[f"x_{name}"], f"x_{name}")
        y = flat_labels(to_numpy(arrays[f"y_{name}"], f"y_{name}"), f"y_{name}")
        if len(x) != len(y):
            raise ValueError(f"x_{name} has {len(x)} images, but y_{name} has {len(y)} labels")
        items += list(x)
        labels.append(y)
        splits += [SPLIT_NAMES[name]] * len(y)
    if len({y.dtype.kind for y in labels}) > 1:
        raise ValueError("one split is labelled with numbers and another with names")
    if renamed := [f"{key} as {role}" for role, key in keys.items() if key != role]:
        notes.append(f"arrays read: {', '.join(renamed)}")
    if unused := [str(key) for key in source if key not in keys.values()]:
        notes.append(f"arrays not used: {', '.join(unused)}")
    listing = Listing(items, np.concatenate(labels), [], np.array(splits), notes=notes)
    return labelled(listing, arrays.get("class_names"), options)


def labelled(listing: Listing, names: Any, options: Options) -> Listing:
    """The listing with its labels numbered, and without the rows that have none."""
    if listing.labels.dtype.kind == "U" and names is None:
        labels, rows, notes = clean_labels(listing.labels, options.unlabelled)
        items, splits = [listing.items[row] for row in rows], listing.splits[rows]
        listing = replace(
            listing, items=items, labels=labels, splits=splits, notes=listing.notes + notes
        )
    codes, names = encode_labels(listing.labels, names)
    return replace(listing, labels=codes, class_names=names)


def read_npz(path: Path, options: Options) -> Listing:
    try:
        check_unpacked_size(path, options.memory_gb)
        with np.load(path) as file:  # never unpickles, so a file cannot run code
            arrays = dict(file)
    except pixels.TooLarge:
        raise
    except (zipfile.BadZipFile, zlib.error, EOFError, ValueError) as error:
        raise ValueError(f"{path} is not an .npz of plain numbers and strings: {error}") from None
    return read_arrays(arrays, options)


def read_torch(source: Any, options: Options) -> Listing:
    """Read each (image, label) once and in order, as the Dataset need not be safe in threads."""
    count = len(source) if isinstance(source, Sized) else None
    streamed = count is None or isinstance(source, torch.utils.data.IterableDataset)
    items, labels, sizes = [], [], []
    with pixels.progress(count, "Reading") as bar:
        for i, pair in enumerate(source if streamed else (source[i] for i in range(count or 0))):
            if not isinstance(pair, tuple | list) or len(pair) != 2:
                raise TypeError(f"item {i} is a {type(pair).__name__}, not an (image, label) pair")
            image, original = read_image(pair[0], f"the image of item {i}", options.size)
            items.append(image)
            sizes.append(original)
            labels.append(to_numpy(pair[1], f"the label of item {i}"))
            shape = np.roll(image.shape, 1) if image.ndim == 3 else (2, *original)
            pixels.check_memory(count or i + 1, list(map(int, shape)), options.memory_gb)
            bar.update()
    if not items:
        raise ValueError("the Dataset is empty")
    flat = flat_labels(to_numpy(labels, "the labels"), "the labels")
    listing = Listing(items, flat, [], np.full(len(items), TRAIN), sizes=sizes)
    return labelled(listing, getattr(source, "classes", None), options)


def read_image(image: Any, what: str, side: int | None) -> tuple[Any, pixels.Size]:
    """A copy of its H,W,C pixels, shrunk now if it is large, and its original size."""
    if isinstance(image, Image.Image) and image.mode.startswith("I"):
        image.save(file := io.BytesIO(), "tiff")  # 16 bits are scaled once all have been seen
        return memoryview(file.getvalue()), image.size
    if isinstance(image, Image.Image):
        image = pixels.as_viewed(image.copy())
    else:
        batch = image[None] if isinstance(image, torch.Tensor) else np.asarray(image)[None]
        array = channels_last(batch, what)[0]
        height, width, channels = array.shape
        stays = height == width == side if side else max(height, width) <= pixels.SMALL
        if stays and channels < 4:  # Pillow would change nothing, and take most of the time
            return array.copy(), (width, height)
        image = pixels.open_image(array)
    side = side or (pixels.DEFAULT_SIZE if max(image.size) > pixels.SMALL else None)
    return pixels.fitted(image, (side, side) if side else image.size), image.size
