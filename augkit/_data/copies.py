"""Which images are copies of each other: identical, or resized and saved again."""

import hashlib
import os
from collections import Counter
from collections.abc import Hashable, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import compress
from typing import NamedTuple

import numpy as np
from PIL import Image

from augkit._data import depth, pixels, splitting
from augkit._data.listing import Item

NEAR, CROWD = 0.2, 12  # how far apart two copies' outlines may lie; more neighbours are a crowd
LOSSY = ("JPEG", "MPO", "WEBP", "AVIF", "HEIF", "GIF", "JPEG2000")


class Glance(NamedTuple):
    """What a quick look at a file shows."""

    outline: bytes  # 8×8 grey levels
    size: pixels.Size
    lossy: bool
    deep: depth.Range | None  # of a 16-bit image


def thumbnail(image: Image.Image, side: int, mode: str, margin: float = 0) -> Image.Image:
    """The image as a square, without a margin. A JPEG decodes smaller, with an inexact edge."""

    def shrunk(image: Image.Image, width: float, height: float) -> Image.Image:
        box = margin * width, margin * height, (1 - margin) * width, (1 - margin) * height
        return image.resize((side, side), Image.Resampling.BILINEAR, box)

    if drafted := image.draft(mode if mode == "L" else None, (4 * side, 4 * side)):
        return pixels.as_viewed(shrunk(image, *drafted[1][2:])).convert(mode)
    return shrunk(image := pixels.as_viewed(image).convert(mode), *image.size)


def glance(item: Item) -> Glance | None:
    """None for a bad file, which `decode` will name."""
    with suppress(*pixels.UNREADABLE), pixels.open_image(item) as image:
        size, lossy, deep = image.size, image.format in LOSSY, None
        if depth.is_deep(image):
            deep = depth.range_of(values := pixels.values_of(image, item))
            image = depth.as_8_bits(values, depth.black_and_white([deep]))
        return Glance(thumbnail(image, 8, "L", 0.1).tobytes(), size, lossy, deep)
    return None


def survey(items: Sequence[Item]) -> tuple[np.ndarray, depth.Range | None]:
    """A number for each image, equal for copies; and the scale of any 16-bit images."""
    if all(isinstance(item, np.ndarray) for item in items):
        return splitting.numbered(identities(items)), None
    same = splitting.numbered(identities(items))
    firsts = [items[row] for row in np.unique(same, return_index=True)[1]]
    glances = list(pixels.on_every_core(lambda n: glance(firsts[n]), firsts, "Looking for copies"))
    ranges = [one.deep for one in glances if one and one.deep]
    scale = depth.black_and_white(ranges) if ranges else None
    seen = {
        n: one for n, one in enumerate(glances) if one and max(one.outline) - min(one.outline) > 3
    }

    @lru_cache(maxsize=4096)
    def closer(n: int, side: int) -> np.ndarray:
        with pixels.open_image(firsts[n]) as opened:
            return np.asarray(thumbnail(pixels.in_8_bits(opened, firsts[n], scale), side, "YCbCr"))

    def confirmed(a: int, b: int) -> bool:
        side = min(max(min(*seen[a].size, *seen[b].size) // 2, 8), 48)
        ours, gap = closer(a, side), closer(a, side).astype(float) - closer(b, side)
        if seen[a].size == seen[b].size and not (seen[a].lossy or seen[b].lossy):
            return not gap.any()  # saving again without loss changes nothing
        grey, *colours = np.sqrt((gap**2).mean((0, 1)))
        as_bright = abs(gap[..., 0].mean()) < (1.5 if seen[a].size == seen[b].size else 4)
        return as_bright and grey < min(0.3 * ours[..., 0].std(), 12) and max(colours) < 12

    pairs = look_alikes(seen)
    files = [firsts[a] for a, _ in pairs]
    sure = pixels.on_every_core(lambda n: confirmed(*pairs[n]), files, "Comparing look-alikes")
    return splitting.joined(len(firsts), list(compress(pairs, list(sure))))[same], scale


def look_alikes(seen: dict[int, Glance]) -> list[tuple[int, int]]:
    """Pairs with nearly one outline. In a crowd, as from a fixed camera, they must stand out."""
    from scipy.fft import dctn
    from scipy.spatial import KDTree

    if len(seen) < 2:
        return []
    grey = np.frombuffer(b"".join(one.outline for one in seen.values()), np.uint8).reshape(-1, 8, 8)
    waves = dctn(grey.astype(np.float32), axes=(1, 2), norm="ortho")[:, :5, :5].reshape(-1, 25)[
        :, 1:
    ]
    waves /= np.linalg.norm(waves, axis=1, keepdims=True) + 1e-6
    gaps, others = KDTree(waves).query(waves, CROWD, 0.3, distance_upper_bound=NEAR, workers=-1)
    rows, places = np.nonzero((gaps < gaps[:, -1:] / 3) & (others != np.arange(len(seen))[:, None]))
    numbers = np.array(list(seen))
    pairs = np.sort(numbers[np.stack([rows, others[rows, places]], 1)], axis=1)
    return sorted(set(map(tuple, pairs.tolist())))


def identities(items: Sequence[Item]) -> list[Hashable]:
    """Keys that are equal just for identical files, or identical arrays."""
    lengths = [os.path.getsize(item) if isinstance(item, str) else 0 for item in items]
    repeats = Counter(lengths)

    def identity(i: int) -> Hashable:
        if not isinstance(item := items[i], str):
            return hashlib.sha256(item.tobytes()).digest()
        if repeats[lengths[i]] == 1:  # a file of unique length has no copy, and need not be read
            return lengths[i]
        with open(item, "rb", buffering=0) as file:
            return hashlib.sha256(file.read()).digest()

    if any(lengths):
        return list(pixels.on_every_core(identity, items, "Comparing files"))
    return [identity(i) for i in range(len(items))]
