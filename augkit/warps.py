"""Moving pixels by a matrix, as Pillow does it. Every geometric op is one such warp."""

import math

import torch
from torch import Tensor

ONE = 1 << 16  # Pillow counts coordinates in whole 65,536ths of a pixel


def warp(images: Tensor, matrix: tuple, fill: int | Tensor) -> Tensor:
    """Pixel (x, y) is copied from (ax + by + c, dx + ey + f), or filled if that lies outside."""
    (y, x), (a, b, c, d, e, f), (height, width) = coordinates(images), matrix, images.shape[2:]
    from_x, from_y = (a * x + c + b * y) // ONE, (d * x + f + e * y) // ONE
    near_x, near_y = from_x.clamp(0, width - 1), from_y.clamp(0, height - 1)
    index = (near_y * width + near_x).long().expand_as(images).flatten(2)
    moved = images.flatten(2).gather(2, index).view_as(images)
    return torch.where((near_x == from_x) & (near_y == from_y), moved, fill)


def affine(a: float, b: float, c: float, d: float, e: float, f: float) -> tuple[int, ...]:
    """A matrix for `warp`, which samples at the centres of pixels."""
    centred = (a, b, c + a / 2 + b / 2, d, e, f + d / 2 + e / 2)
    return tuple(math.floor(value * ONE + 0.5) for value in centred)


def rotation(degrees: float, height: int, width: int) -> tuple[int, ...]:
    """Anticlockwise about the centre."""
    angle, x, y = -math.radians(degrees % 360), width / 2, height / 2
    cos, sin = round(math.cos(angle), 15), round(math.sin(angle), 15)
    return affine(cos, sin, -cos * x - sin * y + x, -sin, cos, sin * x - cos * y + y)


def coordinates(images: Tensor) -> tuple[Tensor, Tensor]:
    y, x = (torch.arange(n, dtype=torch.int32, device=images.device) for n in images.shape[2:])
    return y[:, None], x
