"""The kernels again, in Numba, for speed on a CPU. batched.py says the same in fewer words.

One image goes through all its steps while it is in the cache. An image is C,H·W here, and a kernel
reads `source` and writes `target`. The loops are shaped for the compiler's vectoriser: they run
from 0 over contiguous slices, in narrow types, and index with unsigned numbers, which cannot wrap.
"""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import torch
from numpy import float32, int32, ndarray, uint8, uint16, uint32, uint64

from augkit.ops import steps as ids
from augkit.ops.jit import jit, jit_borrowing
from augkit.ops.steps import FILL, KERNEL, ONE, USER

MIN_BYTES_PER_THREAD = 2**21  # less work than this does not pay for starting a thread


def run(images: ndarray, plan: ndarray, originals: ndarray, out: ndarray) -> None:
    """Carry out N,S,8 steps on N,C,H,W images. SamplePairing's partners come from `originals`."""
    threads = min(torch.get_num_threads(), images.size // MIN_BYTES_PER_THREAD, len(images))
    if threads < 2:
        return _run(images, plan, originals, out)
    parts = (np.array_split(array, threads) for array in (images, plan, out))
    with ThreadPoolExecutor(threads) as pool:  # a pool that stayed would not survive a fork
        list(pool.map(lambda part, steps, to: _run(part, steps, originals, to), *parts))


@jit
def _run(images: ndarray, plan: ndarray, originals: ndarray, out: ndarray) -> None:
    count, channels, height, width = images.shape
    area = height * width
    _each_image(
        images.reshape(count, channels, area),
        plan,
        originals.reshape(len(originals), channels, area),
        out.reshape(count, channels, area),
        np.empty((channels, area), uint8),
        np.empty(max(width, 2048), uint32),
        width,
    )


@jit_borrowing
def _each_image(
    images: ndarray,
    plan: ndarray,
    originals: ndarray,
    out: ndarray,
    spare: ndarray,
    work: ndarray,
    width: int,
) -> None:
    for image in range(len(images)):
        source, remaining = images[image], 0
        for i in range(plan.shape[1]):
            remaining += plan[image, i, KERNEL] > USER
        if remaining == 0:
            for channel in range(len(source)):
                _copy(source[channel], out[image, channel])
        for i in range(plan.shape[1]):
            if plan[image, i, KERNEL] > USER:
                target = out[image] if remaining % 2 else spare  # in turns, ending in `out`
                _step(source, target, plan[image, i], originals, work, width)
                source, remaining = target, remaining - 1


@jit_borrowing
def _step(
    source: ndarray, target: ndarray, step: ndarray, originals: ndarray, work: ndarray, width: int
) -> None:
    kernel, factor = step[KERNEL], int32(step[1]).view(float32)
    if kernel == ids.WARP and abs(step[1]) == ONE and step[4] == 0:
        _slide_rows(source, target, step, width)
    elif kernel == ids.WARP:
        _warp(source, target, step, work, width)
    elif kernel == ids.COLOR and len(source) == 3:
        _color(source, target, factor)
    else:
        level = _mean_grey(source) if kernel == ids.CONTRAST else uint8(0)
        for channel in range(len(source)):
            old, new = source[channel], target[channel]
            if kernel == ids.BOX:
                _box(old, new, step, width)
            elif kernel == ids.BITS:
                _bits(old, new, step[1], step[2])
            elif kernel == ids.AUTOCONTRAST:
                _autocontrast(old, new)
            elif kernel == ids.EQUALIZE:
                _equalize(old, new, work)
            elif kernel == ids.BRIGHTNESS or kernel == ids.CONTRAST:
                _blend_with_level(old, new, level, factor)
            elif kernel == ids.SHARPNESS:
                _sharpness(old, new, factor, width)
            elif kernel == ids.PAIR:
                _pair(old, new, originals[step[2], channel], factor)
            else:  # Color, on a grey image
                _copy(old, new)


@jit_borrowing
def _slide_rows(source: ndarray, target: ndarray, step: ndarray, width: int) -> None:
    """A warp that keeps each row in one piece: crop, flip, TranslateX, TranslateY and ShearX."""
    height = source.shape[1] // width
    for channel in range(len(source)):
        old, new = source[channel], target[channel]
        _fill(new, uint8(step[FILL]))
        for y in range(height):
            from_x, from_y = (step[2] * y + step[3]) >> 16, (step[5] * y + step[6]) >> 16
            shift = from_x if step[1] > 0 else width - 1 - from_x
            length = width - abs(shift)
            if 0 <= from_y < height and length > 0:
                to = uint64(y * width + max(-shift, 0))
                first = uint64(
                    from_y * width + from_x + (1 if step[1] > 0 else -1) * max(-shift, 0)
                )
                if step[1] > 0:
                    for x in range(uint64(length)):
                        new[to + x] = old[first + x]
                else:
                    for x in range(uint64(length)):
                        new[to + x] = old[first - x]


@jit_borrowing
def _warp(source: ndarray, target: ndarray, step: ndarray, work: ndarray, width: int) -> None:
    area, fill = uint32(source.shape[1]), uint8(step[FILL])
    height = area // width
    a, b, c, d, e, f = step[1], step[2], step[3], step[4], step[5], step[6]
    for y in range(height):
        for x in range(width):
            from_x = uint32(int32(a * x + b * y + c) >> 16)
            from_y = uint32(int32(d * x + e * y + f) >> 16)
            inside = (from_x < uint32(width)) & (from_y < uint32(height))
            work[x] = uint32(from_y * uint32(width) + from_x) if inside else area
        for channel in range(len(source)):
            old, new = source[channel], target[channel, y * width :]
            for x in range(width):
                new[x] = old[work[x]] if work[x] < area else fill


@jit_borrowing
def _box(old: ndarray, new: ndarray, step: ndarray, width: int) -> None:
    _copy(old, new)
    for y in range(step[1], step[3]):
        _fill(new[y * width + step[2] : y * width + step[4]], uint8(step[FILL]))


@jit_borrowing
def _bits(old: ndarray, new: ndarray, threshold: int, mask: int) -> None:
    first, flip = uint8(min(threshold, 255)), uint8(255 if threshold < 256 else 0)
    for i in range(len(old)):
        new[i] = (uint8(old[i] ^ flip) if old[i] >= first else old[i]) & uint8(mask)


@jit_borrowing
def _autocontrast(old: ndarray, new: ndarray) -> None:
    low, high = uint8(255), uint8(0)
    for i in range(len(old)):
        low, high = min(low, old[i]), max(high, old[i])
    if low == high or (low == 0 and high == 255):
        _copy(old, new)
        return
    scale = 255.0 / (high - low)
    offset = low * scale
    for i in range(len(old)):
        new[i] = int32(old[i] * scale - offset)


@jit_borrowing
def _equalize(old: ndarray, new: ndarray, work: ndarray) -> None:
    counts = work[:256]
    _fill(counts, uint32(0))
    for i in range(len(old)):
        counts[old[i]] += 1
    brightest = 255
    while counts[brightest] == 0:
        brightest -= 1
    per_value = (len(old) - counts[brightest]) // 255
    if per_value == 0:
        _copy(old, new)
        return
    darker = per_value // 2
    for value in range(256):
        darker, counts[value] = darker + counts[value], darker
    for value in range(256):
        counts[value] = min(int32((int32(counts[value]) + 0.5) * (1 / per_value)), 255)
    for i in range(len(old)):
        new[i] = counts[old[i]]


@jit_borrowing
def _blend_with_level(old: ndarray, new: ndarray, level: int, factor: float) -> None:
    for i in range(len(old)):
        new[i] = _blend(level, old[i], factor)


@jit_borrowing
def _color(source: ndarray, target: ndarray, factor: float) -> None:
    red, green, blue = source[0], source[1], source[2]
    new_red, new_green, new_blue = target[0], target[1], target[2]
    for i in range(len(red)):
        r, g, b = red[i], green[i], blue[i]
        grey = _grey(r, g, b)
        new_red[i] = _blend(grey, r, factor)
        new_green[i] = _blend(grey, g, factor)
        new_blue[i] = _blend(grey, b, factor)


@jit_borrowing
def _sharpness(old: ndarray, new: ndarray, factor: float, width: int) -> None:
    """Filter the plane as one long row, then put back the border, where that wrapped around."""
    above, level, below, inner = old, old[width:], old[2 * width :], new[width + 1 :]
    for i in range(len(below) - 2):
        nine = above[i] + above[i + 1] + above[i + 2] + level[i] + level[i + 1] + level[i + 2]
        nine += below[i] + below[i + 1] + below[i + 2]
        inner[i] = uint16(nine + uint16(4) * level[i + 1] + uint16(6)) // uint16(13)
    for i in range(len(old)):
        new[i] = _blend(new[i], old[i], factor)
    _copy(old[:width], new)
    _copy(old[len(old) - width :], new[len(old) - width :])
    for i in range(width, len(old), width):
        new[i - 1], new[i] = old[i - 1], old[i]


@jit_borrowing
def _pair(old: ndarray, new: ndarray, partner: ndarray, weight: float) -> None:
    for i in range(len(old)):
        new[i] = _blend(old[i], partner[i], weight)


@jit_borrowing
def _mean_grey(image: ndarray) -> uint8:
    # A grey image serves as all three channels: the weights sum to one.
    red, green, blue = image[0], image[len(image) // 2], image[-1]
    total = 0
    for i in range(len(red)):
        total += _grey(red[i], green[i], blue[i])
    return uint8((total + len(red) // 2) // len(red))


@jit_borrowing
def _grey(red: int, green: int, blue: int) -> uint8:
    return uint8(uint32(19595 * red + 38470 * green + 7471 * blue + 32768) >> 16)


@jit_borrowing
def _blend(start: int, end: int, factor: float) -> uint8:
    value = int32(float32(start) + factor * (float32(end) - float32(start)))
    return uint8(min(max(value, int32(0)), int32(255)))


@jit_borrowing
def _copy(old: ndarray, new: ndarray) -> None:
    for i in range(len(old)):
        new[i] = old[i]


@jit_borrowing
def _fill(new: ndarray, value: int) -> None:
    for i in range(len(new)):
        new[i] = value
