"""A step is what one kernel does to one image, written as a row of eight int32.

    kernel        columns 1 to 6
    WARP          a, b, c, d, e, f: pixel (x, y) comes from (ax + by + c, dx + ey + f), in 16.16
    BOX           top, left, bottom, right
    BITS          the threshold from which values are inverted, then a mask of the bits kept
    the blends    the factor, as the bits of a float32; PAIR also has its partner's index
    USER          which of the plan's functions to call

Column 0 names the kernel and column 7 is the grey value that fills empty pixels.
Numba's cache does not see this file: after renumbering anything here, touch cpu.py and plan.py.
"""

import math

import numpy as np

Row = tuple[int, ...]

SKIP, USER, WARP, BOX, BITS, AUTOCONTRAST, EQUALIZE = range(7)
BRIGHTNESS, CONTRAST, COLOR, SHARPNESS, PAIR = range(7, 12)
KERNEL_COUNT = 12
KERNEL, FILL, COLUMNS = 0, 7, 8
ONE = 1 << 16  # 1.0 in 16.16 fixed point


def row(kernel: int, *arguments: int) -> Row:
    return (kernel, *arguments) + (0,) * (COLUMNS - 1 - len(arguments))


def warp(a: float, b: float, c: float, d: float, e: float, f: float) -> Row:
    """Pillow's nearest-neighbour affine map: it samples at pixel centres, in fixed point."""
    if (a, b, c, d, e, f) == (1, 0, 0, 0, 1, 0):
        return row(SKIP)
    centred = (a, b, c + a / 2 + b / 2, d, e, f + d / 2 + e / 2)
    return row(WARP, *[math.floor(value * ONE + 0.5) for value in centred])


def rotate(degrees: float, height: int, width: int) -> Row:
    """Anticlockwise about the centre, rounded as `Image.rotate` rounds."""
    angle = -math.radians(degrees % 360)
    cos, sin = round(math.cos(angle), 15), round(math.sin(angle), 15)
    x, y = width / 2, height / 2
    return warp(cos, sin, -cos * x - sin * y + x, -sin, cos, sin * x - cos * y + y)


def box(side: float) -> Row:
    """A square about pixel (0, 0). The draw moves it to a random pixel."""
    start = -int(side // 2)
    end = start + int(side)
    return row(BOX, start, start, end, end) if side else row(SKIP)


def bits(invert_from: float = 256, keep: float = 8) -> Row:
    return row(BITS, math.ceil(invert_from), 256 - 2 ** (8 - int(keep)))


def blend(kernel: int, factor: float) -> Row:
    """Factor 1 gives the image, 0 the kernel's dull version of it, and above 1 exaggerates."""
    return row(SKIP) if factor == 1 else row(kernel, int(np.float32(factor).view(np.int32)))


def pair(weight: float) -> Row:
    return row(PAIR, int(np.float32(weight).view(np.int32)))
