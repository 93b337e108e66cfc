"""A step is what one kernel does to one image, written as a row of eight int32.

    kernel        columns 1 to 6
    WARP          a, b, c, d, e, f: pixel (x, y) comes from (ax + by + c, dx + ey + f), in 16.16
    BOX           top, left, bottom, right
    BITS          the threshold from which values are inverted, then the number of bits kept
    the blends    the factor, as the bits of a float32; PAIR also has its partner's index
    HUE, NOISE    the magnitude, likewise; NOISE also has its seed
    BLUR          four weights
    USER          which of the plan's functions to call

Column 0 names the kernel and column 7 is the grey value that fills empty pixels.
Numba's cache does not see this file: after renumbering anything here, touch cpu.py and plan.py.
"""

import math
from collections.abc import Callable
from functools import lru_cache

import numpy as np

from augkit.levels import magnitudes
from augkit.photo_ops import gaussian, zooming
from augkit.warps import affine, rotation

Row = tuple[int, ...]

SKIP, USER, WARP, BOX, BITS, AUTOCONTRAST, EQUALIZE = range(7)
BRIGHTNESS, CONTRAST, COLOR, SHARPNESS, PAIR, HUE, BLUR, NOISE = range(7, 15)
KERNEL, FILL, COLUMNS = 0, 7, 8


def row(kernel: int, *arguments: int) -> Row:
    return (kernel, *arguments) + (0,) * (COLUMNS - 1 - len(arguments))


def warp(matrix: tuple[int, ...]) -> Row:
    return row(SKIP) if matrix == affine(1, 0, 0, 0, 1, 0) else row(WARP, *matrix)


def box(side: float) -> Row:
    """A square about pixel (0, 0). The draw moves it to a random pixel."""
    start = -int(side // 2)
    end = start + int(side)
    return row(BOX, start, start, end, end) if side else row(SKIP)


def bits(invert_from: float = 256, keep: float = 8) -> Row:
    return row(BITS, math.ceil(invert_from), int(keep))


def blend(kernel: int, factor: float, neutral: float = 1) -> Row:
    return row(SKIP) if factor == neutral else row(kernel, int(np.float32(factor).view(np.int32)))


STEPS: dict[str, Callable[[float, int, int], Row]] = {  # from a magnitude, a height and a width
    "ShearX": lambda m, h, w: warp(affine(1, m, 0, 0, 1, 0)),
    "ShearY": lambda m, h, w: warp(affine(1, 0, 0, m, 1, 0)),
    "TranslateX": lambda m, h, w: warp(affine(1, 0, -m, 0, 1, 0)),
    "TranslateY": lambda m, h, w: warp(affine(1, 0, 0, 0, 1, -m)),
    "Rotate": lambda m, h, w: warp(rotation(m, h, w)),
    "AutoContrast": lambda m, h, w: row(AUTOCONTRAST),
    "Invert": lambda m, h, w: bits(invert_from=0),
    "Equalize": lambda m, h, w: row(EQUALIZE),
    "Solarize": lambda m, h, w: bits(invert_from=m),
    "Posterize": lambda m, h, w: bits(keep=m),
    "Contrast": lambda m, h, w: blend(CONTRAST, m),
    "Color": lambda m, h, w: blend(COLOR, m),
    "Brightness": lambda m, h, w: blend(BRIGHTNESS, m),
    "Sharpness": lambda m, h, w: blend(SHARPNESS, m),
    "Cutout": lambda m, h, w: box(m),
    "SamplePairing": lambda m, h, w: blend(PAIR, m),
    "VerticalFlip": lambda m, h, w: warp(affine(1, 0, 0, 0, -1, h)),
    "QuarterTurn": lambda m, h, w: warp(rotation(m, h, w)),
    "Zoom": lambda m, h, w: warp(zooming(m, h, w)),
    "Hue": lambda m, h, w: blend(HUE, m, neutral=0),
    "Blur": lambda m, h, w: row(BLUR, *gaussian(m)) if m else row(SKIP),
    "Noise": lambda m, h, w: blend(NOISE, m, neutral=0),
}
# The rows of all other ops serve images of any size.
SIZED = ("TranslateX", "TranslateY", "Rotate", "Cutout", "VerticalFlip", "QuarterTurn", "Zoom")


def rows(op: str, scale: str, height: int, width: int) -> np.ndarray:
    """An op's steps at all its magnitudes: level L has rows 2L and 2L + 1, one for each sign."""
    return _rows(op, scale, height, width) if op in SIZED else _rows(op, scale, 0, 0)


@lru_cache(maxsize=4096)
def _rows(op: str, scale: str, height: int, width: int) -> np.ndarray:
    pairs = magnitudes(op, scale, height, width)
    return np.array([STEPS[op](m, height, width) for both in pairs for m in both], np.int32)
