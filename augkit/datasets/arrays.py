"""Images that are already in memory: arrays, an .npz file, or a torch Dataset."""

import zipfile
import zlib
from collections.abc import Mapping, Sized
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image

from augkit.datasets import pixels
from augkit.datasets.listing import SPLIT_NAMES, Listing, encode_labels, flat_labels
from augkit.datasets.splitting import TRAIN

CHANNELS = (1, 3, 4)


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


def read_arrays(arrays: Mapping[str, Any]) -> Listing:
    """`x_train` and `y_train`; optionally the same for `val` and `test`, and `class_names`."""
    given = [name for name in SPLIT_NAMES if f"x_{name}" in arrays or f"y_{name}" in arrays]
    wanted = [f"{axis}_{name}" for name in given or ["train"] for axis in "xy"]
    if missing := [key for key in wanted if key not in arrays]:
        raise ValueError(f"the arrays lack {' and '.join(missing)}; found {list(arrays)}")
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
    codes, names = encode_labels(np.concatenate(labels), arrays.get("class_names"))
    unused = [str(key) for key in arrays if key not in [*wanted, "class_names"]]
    notes = [f"arrays not used: {', '.join(unused)}"] if unused else []
    return Listing(items, codes, names, np.array(splits), notes=notes)


def read_npz(path: Path, memory_gb: float) -> Listing:
    try:
        with zipfile.ZipFile(path) as archive:
            needed = sum(member.file_size for member in archive.infolist()) / 1e9
        if needed <= memory_gb:
            with np.load(path) as file:  # never unpickles, so a file cannot run code
                arrays = dict(file)
    except (zipfile.BadZipFile, zlib.error, EOFError, ValueError) as error:
        raise ValueError(f"{path} is not an .npz of plain numbers and strings: {error}") from None
    if needed > memory_gb:
        raise pixels.TooLarge(
            f"{path} unpacks to {needed:.3g} GB, past the limit of {memory_gb:g} GB: "
            f"set memory_gb={needed * 1.01:.3g}"
        )
    return read_arrays(arrays)


def read_torch(source: Any, size: int | None, memory_gb: float) -> Listing:
    """Read each (image, label) once and in order, as the Dataset need not be safe in threads."""
    count = len(source) if isinstance(source, Sized) else None
    streamed = count is None or isinstance(source, torch.utils.data.IterableDataset)
    items, labels, sizes = [], [], []
    with pixels.progress(count, "Reading") as bar:
        for i, pair in enumerate(source if streamed else (source[i] for i in range(count or 0))):
            if not isinstance(pair, tuple | list) or len(pair) != 2:
                raise TypeError(f"item {i} is a {type(pair).__name__}, not an (image, label) pair")
            image, original = read_image(pair[0], f"the image of item {i}", size)
            items.append(image)
            sizes.append(original)
            labels.append(to_numpy(pair[1], f"the label of item {i}"))
            pixels.check_memory(count or i + 1, (image.shape[2], *image.shape[:2]), memory_gb)
            bar.update()
    if not items:
        raise ValueError("the Dataset is empty")
    flat = flat_labels(to_numpy(labels, "the labels"), "the labels")
    codes, names = encode_labels(flat, getattr(source, "classes", None))
    return Listing(items, codes, names, np.full(len(items), TRAIN), sizes=sizes)


def read_image(image: Any, what: str, side: int | None) -> tuple[np.ndarray, pixels.Size]:
    """A copy of its H,W,C pixels, shrunk now if it is large, and its original size."""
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
