"""From one image of any kind to the pixels that a viewer would show, and from many to one array."""

import io
import math
import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageOps
from pillow_heif import register_heif_opener
from torch.utils.data import get_worker_info
from tqdm import tqdm

from augkit._data import depth
from augkit._data.listing import Item, a_few, text

register_heif_opener()

Size = tuple[int, int]  # width and height, as Pillow has them

SMALL = 128  # images that are all alike keep their size up to this side
DEFAULT_SIZE = 64
TINY_FILE = 4096  # bytes; such a file is mostly Python's work, so threads only fight over it
ORIENTATION = 0x0112  # the EXIF tag
FORMATS = ("JPEG", "PNG", "BMP", "GIF", "PPM", "TIFF", "WEBP", "AVIF", "JPEG2000", "HEIF")
UNREADABLE = (OSError, SyntaxError, ValueError, EOFError)  # what Pillow raises for a bad file


class View(NamedTuple):
    """How a file becomes pixels. A model has to meet new files in the view that it learned in."""

    scale: depth.Range | None = None  # black and white, in 16-bit files
    centre: float = 1.0  # the share of each side that is kept
    interpolation: str = "bilinear"


class TooLarge(ValueError):
    """Input past the limit on pixels or on memory."""


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def threads_for(items: Sequence[Item]) -> int:
    """A DataLoader's worker has one core. Elsewhere take all, unless the files are tiny."""
    some = items[:: 1 + len(items) // 16]
    lengths = [os.path.getsize(x) if isinstance(x, str) else x.nbytes for x in some]
    return 1 if get_worker_info() or max(lengths, default=0) < TINY_FILE else cores()


def on_every_core[T](work: Callable[[int], T], items: Sequence[Item], doing: str) -> Iterator[T]:
    """`work(0)`, `work(1)`, ... Threads suffice: Pillow and hashlib release the GIL."""
    count = len(items)
    chunks = [range(start, min(start + 16, count)) for start in range(0, count, 16)]
    with ThreadPoolExecutor(threads_for(items)) as pool, progress(count, doing) as bar:
        for results in pool.map(lambda chunk: [work(i) for i in chunk], chunks):
            bar.update(len(results))
            yield from results


def progress(count: int | None, doing: str) -> tqdm:
    if get_worker_info():  # it would write over the bar of the training that it feeds
        return tqdm(disable=True)
    return tqdm(total=count, desc=doing, unit=" images", delay=2, leave=False)


def as_bytes(values: np.ndarray, what: str) -> np.ndarray:
    """uint8 from integers in 0–255 or floats in 0–1. Any other scale would be a guess."""
    if values.dtype == np.uint8:
        return values
    if values.dtype.kind not in "biuf":
        raise TypeError(f"{what} must hold pixel values, not {values.dtype}")
    top = 255 if values.dtype.kind in "iu" else 1
    if not (values.min() >= 0 and values.max() <= top):
        raise ValueError(
            f"{what} holds {values.dtype} values from {values.min():g} to {values.max():g}: "
            "give uint8, or floats in 0–1 that are not yet normalised"
        )
    return (np.rint(values * 255) if top == 1 else values).astype(np.uint8)


def describe(item: Item) -> str:
    return text(item) if isinstance(item, str) else "an image in the dataset"


def open_image(item: Item) -> Image.Image:
    """Read a file's header only: its size and mode are known before any pixel is decoded."""
    if isinstance(item, np.ndarray):
        return Image.fromarray(item[..., 0] if item.shape[2] == 1 else item)
    limit = Image.MAX_IMAGE_PIXELS
    with suppress(Image.DecompressionBombError):
        image = Image.open(item if isinstance(item, str) else io.BytesIO(item), formats=FORMATS)
        if limit is None or image.width * image.height <= limit:
            return image
        image.close()
    raise TooLarge(
        f"{describe(item)} is past the limit of {limit:,} pixels: "
        "scale it down, or raise PIL.Image.MAX_IMAGE_PIXELS"
    )


def values_of(image: Image.Image, item: Item) -> np.ndarray:
    return depth.deep_values(image, lambda: open_image(item))


def in_8_bits(image: Image.Image, item: Item, scale: depth.Range | None) -> Image.Image:
    if not depth.is_deep(image):
        return image
    values, clear = values_of(image, item), image.info.get("transparency")
    return depth.as_8_bits(values, scale or (0, 65_535), clear)


def as_viewed(image: Image.Image) -> Image.Image:
    """8-bit grey or RGB, upright, and on white where it is transparent."""
    ImageOps.exif_transpose(image, in_place=True)
    if image.mode == "F":  # Pillow's convert would clip it
        return Image.fromarray(as_bytes(np.asarray(image), "the image"))
    mode = "L" if is_grey(image) else "RGB"
    if image.has_transparency_data:
        white = Image.new("RGBA", image.size, "white")
        image = Image.alpha_composite(white, image.convert("RGBA"))
    return image if image.mode == mode else image.convert(mode)


def is_grey(image: Image.Image) -> bool:
    return image.mode != "P" and Image.getmodebase(image.mode) == "L"


def fitted(image: Image.Image, size: Size, view: View = View()) -> np.ndarray:
    """H,W,C pixels: the centre of the image, scaled to fill `size`."""
    width, height = (round(side / view.centre) for side in size)
    image.draft(None, (width, height))  # a JPEG decodes straight to 1/2, 1/4 or 1/8 of its size
    image = as_viewed(image)
    if image.size != size or view.centre < 1:
        filter_ = Image.Resampling[view.interpolation.upper()]
        image = ImageOps.fit(image, size, filter_, bleed=(1 - view.centre) / 2)
    return np.atleast_3d(np.asarray(image))


def headers(items: Sequence[Item]) -> Iterator[tuple[Size, bool]]:
    """Each image's size, and whether it is grey. Bad files are left for `decode` to name."""
    for item in items:
        if isinstance(item, np.ndarray):
            yield (item.shape[1], item.shape[0]), item.shape[2] == 1
            continue
        with suppress(*UNREADABLE), open_image(item) as image:
            sideways = "exif" in image.info and image.getexif().get(ORIENTATION) in (5, 6, 7, 8)
            yield (image.size[::-1] if sideways else image.size), is_grey(image)


def working_shape(items: Sequence[Item], size: int | None, small: int) -> tuple[int, int, int]:
    """C,H,W. Reading stops once it is settled, which for colour photos is at the first one."""
    sizes: set[Size] = set()
    channels = 1
    for found, grey in headers(items):
        sizes.add(found)
        channels = channels if grey else 3
        if size is None and (len(sizes) > 1 or max(found) > small):
            size = DEFAULT_SIZE
        if size and channels == 3:
            break
    width, height = (size, size) if size else next(iter(sizes), (1, 1))
    return channels, height, width


def check_memory(count: int, shape: Sequence[int], memory_gb: float) -> None:
    needed = count * math.prod(shape) / 1e9
    if needed > memory_gb:
        side = int((memory_gb * 1e9 / count / shape[0]) ** 0.5)
        raise TooLarge(
            f"{count:,} images at {shape[2]}×{shape[1]} px need {needed:.3g} GB, past the limit of "
            f"{memory_gb:g} GB: set size={side} or memory_gb={needed * 1.01:.3g}, use fewer, "
            "or leave image files on disk with stream=true"
        )


def decode(
    items: Sequence[Item], shape: tuple[int, int, int], view: View = View()
) -> tuple[np.ndarray, list[Size]]:
    """One uint8 N,C,H,W array, and the original sizes. Any bad file is an error."""
    images, results = attempt(items, shape, view)
    if failures := [result for result in results if isinstance(result, Exception)]:
        listed = a_few(list(map(str, failures)), between="\n  ")
        raise ValueError(f"{len(failures)} image(s) cannot be read; fix or remove:\n  {listed}")
    return images, results


def attempt(
    items: Sequence[Item], shape: tuple[int, int, int], view: View
) -> tuple[np.ndarray, list]:
    """The array, and for each item its size or an error. A thread holds one original at a time."""
    images = np.empty((len(items), *shape), dtype=np.uint8)
    size = shape[2], shape[1]

    def fill(i: int) -> Size | ValueError:
        try:
            with open_image(items[i]) as image:
                original = image.size
                shown = fitted(in_8_bits(image, items[i], view.scale), size, view)
            if shown.shape[2] > shape[0]:  # a colour file, for a grey model
                shown = np.asarray(Image.fromarray(shown).convert("L"))[..., None]
            images[i] = shown.transpose(2, 0, 1)  # grey spreads over 3 channels
            return original
        except TooLarge as error:
            return error
        except Image.UnidentifiedImageError:
            return ValueError(f"{describe(items[i])}: empty, or not one of {', '.join(FORMATS)}")
        except UNREADABLE as error:
            return ValueError(f"{describe(items[i])}: {error}")

    ready = (*shape[1:], shape[0])
    if view.centre == 1 and all(isinstance(x, np.ndarray) and x.shape == ready for x in items):
        for image, item in zip(images.transpose(0, 2, 3, 1), items, strict=True):
            image[...] = item
        return images, [size]
    return images, list(on_every_core(fill, items, "Decoding"))
