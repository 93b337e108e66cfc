"""16-bit images. Most cameras fill only 8, 10 or 12 of the bits, which would show as black."""

from collections.abc import Callable

import numpy as np
from PIL import Image, ImageOps

OTHER_BYTE = {";16B": ";16L", ";16L": ";16B", ";16N": ";16B"}  # N is the machine's order, L
Range = tuple[int, int]


def raw_mode(tile: tuple) -> str:
    return str(tile[3][0] if isinstance(tile[3], tuple) and tile[3] else tile[3])


def is_deep(image: Image.Image) -> bool:
    raw = raw_mode(tiles[0]) if (tiles := getattr(image, "tile", None)) else ""
    return image.mode.startswith("I") or (raw[:3] == "RGB" and raw[-4:] in OTHER_BYTE)


def deep_values(image: Image.Image, again: Callable[[], Image.Image]) -> np.ndarray:
    """Upright values. Of colours Pillow keeps only the high byte, so the low is read apart."""
    values = np.asarray(ImageOps.exif_transpose(image)).astype(np.int64)
    if values.ndim == 2:
        return values
    with again() as low:
        for n, tile in enumerate(tiles := low.tile):  # type: ignore[attr-defined]
            other = raw_mode(tile)[:-4] + OTHER_BYTE[raw_mode(tile)[-4:]]
            tiles[n] = tile._replace(
                args=other if isinstance(tile.args, str) else (other, *tile.args[1:])
            )
        return values << 8 | np.asarray(ImageOps.exif_transpose(low))


def range_of(values: np.ndarray) -> Range:
    """Without alpha, and without hot pixels: those at 65,535, and the few brightest."""
    shown = (values[..., :3] if values.ndim == 3 else values).ravel()
    shown = np.where(shown == 65_535, 0, shown)
    place = len(shown) - 1 - min(len(shown) // 32, 3 + len(shown) // 50_000)
    return int(shown.min(initial=0)), int(np.partition(shown, place)[place])


def black_and_white(ranges: list[Range]) -> Range:
    """One scale for a whole dataset, in whole bits, so that brighter images stay brighter."""
    black = min(low for low, _ in ranges)
    return black, black + 2 ** max(8, (max(high for _, high in ranges) - black).bit_length()) - 1


def as_8_bits(values: np.ndarray, scale: Range, clear: object = None) -> Image.Image:
    """`clear` is the one value that is transparent, if there is one."""
    shown = ((values - scale[0]) * 256 // (scale[1] - scale[0] + 1)).clip(0, 255).astype(np.uint8)
    if values.ndim == 3 and values.shape[2] == 4:
        shown[..., 3] = values[..., 3] >> 8
    elif clear is not None:
        shown[(np.atleast_3d(values) == clear).all(2)] = 255
    return Image.fromarray(shown)
