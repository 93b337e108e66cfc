"""The kernels again, in Numba, for speed on a CPU. ops.py says the same in fewer words.

One image goes through all its steps while it is in the cache. An image is C,H·W here, and a kernel
reads `source` and writes `target`. The loops are shaped for the compiler's vectoriser: they run
from 0 over contiguous slices, in narrow types, and index with unsigned numbers, which cannot wrap.
"""

from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import torch
from numpy import float32, int32, ndarray, uint8, uint16, uint32, uint64

from augkit._kernels import steps as ids
from augkit._kernels.jit import jit, jit_borrowing
from augkit._kernels.steps import FILL, KERNEL, USER
from augkit.photo_ops import RADIUS
from augkit.warps import ONE

MIN_BYTES_PER_THREAD = 2**21  # less work than this does not pay for starting a thread
PAIRED_AREA = 160 * 160  # from here on, a table of all pairs of pixels pays for its making


def run(images: ndarray, plan: ndarray, originals: ndarray) -> ndarray:
    """Carry out N,S,8 steps on N,C,H,W images. SamplePairing's partners come from `originals`."""
    out = np.empty(images.shape, uint8)  # NumPy asks for huge pages; torch faults in small ones
    threads = min(torch.get_num_threads(), images.size // MIN_BYTES_PER_THREAD, len(images))
    if threads < 2:
        _run(images, plan, originals, out)
        return out
    parts = (np.array_split(array, threads) for array in (images, plan, out))
    with ThreadPoolExecutor(threads) as pool:  # a pool that stayed would not survive a fork
        list(pool.map(lambda part, steps, to: _run(part, steps, originals, to), *parts))
    return out


@jit
def run_on_pixels(data: bytes, plan: ndarray, height: int, width: int) -> ndarray:
    """`run` for one colour image in Pillow's layout, which is four bytes for each pixel."""
    pixels = np.frombuffer(data, uint32)
    planes = np.empty((2, 1, 3, height, width), uint8)
    before, after = planes[0], planes[1]
    _unpack(pixels, before.reshape(3, -1))
    _run(before, plan, before, after)
    out = np.empty(len(pixels), uint32)
    _pack(after.reshape(3, -1), out)
    return out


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
        np.empty(max(2 * area + 2 * RADIUS * (height + width), 1024), uint32),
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
    elif kernel == ids.HUE and len(source) == 3:
        _hue(source, target, factor)
    else:
        level = _mean_grey(source) if kernel == ids.CONTRAST else uint8(0)
        for channel in range(len(source)):
            old, new = source[channel], target[channel]
            if kernel == ids.BOX:
                _box(old, new, step, width)
            elif kernel == ids.BITS:
                _bits(old, new, step[1], 256 - (256 >> step[2]))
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
            elif kernel == ids.BLUR:
                _blur(old, new, step, work.view(uint8), width)
            elif kernel == ids.NOISE:
                _noise(old, new, factor, uint32(step[2] * 251 + channel * len(old)))
            else:  # Color or Hue, on a grey image
                _copy(old, new)


@jit_borrowing
def _slide_rows(source: ndarray, target: ndarray, step: ndarray, width: int) -> None:
    """A warp that keeps each row in one piece: crop, flip, TranslateX, TranslateY and ShearX."""
    height, mirrored = source.shape[1] // width, step[1] < 0
    b, c, e, f = step[2], step[3], step[5], step[6]
    for channel in range(len(source)):
        old, new = source[channel], target[channel]
        _fill(new, uint8(step[FILL]))
        for y in range(height):
            from_x, from_y = (b * y + c) >> 16, (e * y + f) >> 16
            shift = width - 1 - from_x if mirrored else from_x
            margin, length = max(-shift, 0), width - abs(shift)
            if not (0 <= from_y < height and length > 0):
                continue
            to, start = uint64(y * width + margin), from_y * width + from_x
            if mirrored:
                for x in range(uint64(length)):
                    new[to + x] = old[uint64(start - margin) - x]
            else:
                for x in range(uint64(length)):
                    new[to + x] = old[uint64(start + margin) + x]


@jit_borrowing
def _warp(source: ndarray, target: ndarray, step: ndarray, work: ndarray, width: int) -> None:
    """Pack the channels into one word first, so that a pixel takes one look-up, not three."""
    area = source.shape[1]
    height = area // width
    moved, pixels = work[:area], work[area:]
    _pack(source, pixels)
    pixels[area] = step[FILL] * 0x010101  # where every pixel from outside points
    a, b, c, d, e, f = step[1], step[2], step[3], step[4], step[5], step[6]
    for y in range(height):
        row, across, down = moved[y * width :], uint32(b * y + c), uint32(e * y + f)
        for x in range(width):
            from_x, from_y = uint32(across >> 16), uint32(down >> 16)  # negative is too large here
            across, down = uint32(across + a), uint32(down + d)
            inside = (from_x < uint32(width)) & (from_y < uint32(height))
            row[x] = uint32(from_y * uint32(width) + from_x) if inside else uint32(area)
    twos = moved[: area // 2 * 2].view(uint64)  # two at a time halves the loads and stores
    for i in range(len(twos)):
        first, second = pixels[uint32(twos[i])], pixels[twos[i] >> uint64(32)]
        twos[i] = uint64(first) | uint64(second) << uint64(32)
    if area % 2:
        moved[-1] = pixels[moved[-1]]
    _unpack(moved, target)


@jit_borrowing
def _pack(image: ndarray, pixels: ndarray) -> None:
    red, green, blue = _channels(image)
    for i in range(len(red)):
        pixels[i] = red[i] | green[i] << 8 | blue[i] << 16 | 255 << 24


@jit_borrowing
def _unpack(pixels: ndarray, image: ndarray) -> None:
    red, green, blue = _channels(image)
    if len(image) == 1:
        _copy(pixels[: len(red)], red)
        return
    for i in range(len(red)):
        red[i], green[i], blue[i] = pixels[i], pixels[i] >> 8, pixels[i] >> 16


@jit_borrowing
def _channels(image: ndarray) -> tuple[ndarray, ndarray, ndarray]:
    """Red, green and blue. A grey image serves as all three."""
    return image[0], image[len(image) // 2], image[-1]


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
    _histogram(old, work)
    table = work[:256]  # first counts, then ranks, then new values
    brightest = 255
    while table[brightest] == 0:
        brightest -= 1
    per_value = (len(old) - table[brightest]) // 255
    if per_value == 0:
        _copy(old, new)
        return
    darker = per_value // 2
    for value in range(256):
        darker, table[value] = darker + table[value], darker
    for value in range(256):  # floats divide in vectors; the half keeps their floor exact
        table[value] = int32(min((int32(table[value]) + 0.5) * (1 / per_value), 255.0))
    _look_up(old, new, work)


@jit_borrowing
def _histogram(old: ndarray, work: ndarray) -> None:
    """Neighbours often share a value, so four tallies take turns and none waits for itself."""
    _fill(work[:1024], uint32(0))
    fours = len(old) // 4
    for i in range(fours):
        for turn in range(4):
            work[256 * turn + old[4 * i + turn]] += 1
    for value in old[4 * fours :]:
        work[value] += 1
    for value in range(256):
        work[value] += work[256 + value] + work[512 + value] + work[768 + value]


@jit_borrowing
def _look_up(old: ndarray, new: ndarray, table: ndarray) -> None:
    """Stores set the pace here, so write four results at a time."""
    words = new[: len(new) // 4 * 4].view(uint32)
    if len(old) < PAIRED_AREA:
        for i in range(len(words)):
            word = 0
            for byte in range(4):
                word |= table[old[4 * i + byte]] << 8 * byte
            words[i] = word
    else:
        both, pairs = table[256:].view(uint16), old[: 4 * len(words)].view(uint16)
        for i in range(256):
            both[i] = table[i] | table[0] << 8
        for second in range(1, 256):
            row, rise = both[256 * second :], uint16(table[second] - table[0] << 8)
            for first in range(256):
                row[first] = both[first] + rise
        for i in range(len(words)):
            words[i] = both[pairs[2 * i]] | both[pairs[2 * i + 1]] << 16
    for i in range(4 * len(words), len(old)):
        new[i] = table[old[i]]


@jit_borrowing
def _blend_with_level(old: ndarray, new: ndarray, level: int, factor: float) -> None:
    for i in range(len(old)):
        new[i] = _blend(level, old[i], factor)


@jit_borrowing
def _color(source: ndarray, target: ndarray, factor: float) -> None:
    red, green, blue = _channels(source)
    new_red, new_green, new_blue = _channels(target)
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
def _hue(source: ndarray, target: ndarray, turn: float) -> None:
    red, green, blue = _channels(source)
    new_red, new_green, new_blue = _channels(target)
    for i in range(len(red)):
        r, g, b = float32(red[i]), float32(green[i]), float32(blue[i])
        high = max(r, g, b)
        side = high - min(r, g, b)
        place = side + side + b - r if high == g else float32(4) * side + r - g
        place = (g - b if high == r else place) + np.rint(float32(6) * side * turn)
        new_red[i] = int32(high - _below_high(place + float32(5) * side, side))
        new_green[i] = int32(high - _below_high(place + float32(3) * side, side))
        new_blue[i] = int32(high - _below_high(place + side, side))


@jit_borrowing
def _below_high(place: Any, side: Any) -> Any:
    lap = float32(6) * side
    place = place + lap if place < 0 else place - lap if place >= lap else place
    place = place - lap if place >= lap else place
    return max(min(place, float32(4) * side - place, side), float32(0))


@jit_borrowing
def _blur(old: ndarray, new: ndarray, step: ndarray, work: ndarray, width: int) -> None:
    """Each pass filters a padded copy of the plane as one long row."""
    area, wide, margin = len(old), width + 2 * RADIUS, RADIUS * width
    for n in range(RADIUS):
        _copy(old[:width], work[n * width :])
        _copy(old[area - width :], work[margin + area + n * width :])
    _copy(old, work[margin:])
    _filter(work, new, step, width)
    for y in range(area // width):
        line, padded = new[y * width : (y + 1) * width], work[y * wide :]
        _copy(line, padded[RADIUS:])
        for n in range(RADIUS):
            padded[n], padded[RADIUS + width + n] = line[0], line[width - 1]
    rows = area // width * wide
    _filter(work, work[rows : 2 * rows - 2 * RADIUS], step, 1)
    for y in range(area // width):
        _copy(work[rows + y * wide :][:width], new[y * width :])


@jit_borrowing
def _filter(x: ndarray, new: ndarray, step: ndarray, gap: int) -> None:
    w1, w2, w3, w4 = uint16(step[1]), uint16(step[2]), uint16(step[3]), uint16(step[4])
    w0 = uint16(256 - 2 * (w1 + w2 + w3 + w4))
    b, c, d, e = x[gap:], x[2 * gap :], x[3 * gap :], x[4 * gap :]
    f, g, h, k = x[5 * gap :], x[6 * gap :], x[7 * gap :], x[8 * gap :]
    for i in range(len(new)):
        near = w0 * e[i] + w1 * (d[i] + f[i]) + w2 * (c[i] + g[i])
        new[i] = uint16(near + w3 * (b[i] + h[i]) + w4 * (x[i] + k[i]) + uint16(128)) >> uint16(8)


@jit_borrowing
def _noise(old: ndarray, new: ndarray, sigma: float, first: int) -> None:
    for i in range(len(old)):
        bits = uint32(first + uint32(i))
        bits = uint32(uint32(bits ^ bits >> 15) * uint32(0x21F0AAAD))
        bits = uint32(uint32(bits ^ bits >> 15) * uint32(0x735A2D97))
        bits = uint32(bits ^ bits >> 15)
        total = int32((bits & 255) + (bits >> 8 & 255) + (bits >> 16 & 255) + (bits >> 24) - 510)
        value = int32(float32(old[i]) + np.rint(float32(total) * sigma * float32(1 / 147.8)))
        new[i] = uint8(min(max(value, int32(0)), int32(255)))


@jit_borrowing
def _mean_grey(image: ndarray) -> uint8:
    red, green, blue = _channels(image)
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
