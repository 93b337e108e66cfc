"""Six ops beyond the paper, which photos often need. They take and give what those of ops.py do."""

import math

import torch
from torch import Tensor
from torch.nn import functional as F

from augkit.warps import affine, rotation, warp

RADIUS = 4  # Blur's, in pixels


def vertical_flip(images: Tensor) -> Tensor:
    return images.flip(2)


def quarter_turn(images: Tensor, degrees: float, fill: int = 128) -> Tensor:
    """The image keeps its shape, so one that is not square loses its ends."""
    return warp(images, rotation(degrees, *images.shape[2:]), fill)


def zoom(images: Tensor, factor: float, fill: int = 128) -> Tensor:
    return warp(images, zooming(factor, *images.shape[2:]), fill)


def zooming(factor: float, height: int, width: int) -> tuple[int, ...]:
    step = 1 / factor
    return affine(step, 0, (1 - step) * width / 2, 0, step, (1 - step) * height / 2)


def hue(images: Tensor, turn: float | Tensor) -> Tensor:
    """Turn each colour by a share of the colour wheel. Its brightest and darkest values stay."""
    if images.shape[1] == 1:
        return images.clone()
    red, green, blue = images.int().split(1, dim=1)
    high = images.amax(1, keepdim=True).int()
    side = high - images.amin(1, keepdim=True)  # the wheel is a hexagon with sides of this length
    place = torch.where(high == green, 2 * side + blue - red, 4 * side + red - green)
    place = torch.where(high == red, green - blue, place) + (6 * side * turn).round().int()
    places = torch.cat([(place + n * side) % (6 * side).clamp(min=1) for n in (5, 3, 1)], 1)
    return (high - places.minimum(4 * side - places).minimum(side).clamp(min=0)).byte()


def blur(images: Tensor, sigma: float) -> Tensor:
    return smoothed(images, gaussian(sigma))


def gaussian(sigma: float) -> list[int]:
    """The weights at 1 to 4 pixels from the middle, in 256ths. The middle gets the rest."""
    weights = [math.exp(-0.5 * (n / sigma) ** 2) if sigma else 0 for n in range(1, RADIUS + 1)]
    return [round(256 * weight / (1 + 2 * sum(weights))) for weight in weights]


def smoothed(images: Tensor, weights: list) -> Tensor:
    """Down the columns and then along the rows, with the edge's pixels repeated beyond it."""
    for _ in range(2):
        padded = F.pad(images.float(), (0, 0, RADIUS, RADIUS), mode="replicate")
        moved = padded.unfold(2, 2 * RADIUS + 1, 1).unbind(-1)
        total = (256 - 2 * sum(weights)) * moved[RADIUS]
        for n, weight in enumerate(weights, 1):
            total = total + weight * (moved[RADIUS - n] + moved[RADIUS + n])
        images = ((total + 128) // 256).byte().mT
    return images.contiguous()


def noise(images: Tensor, sigma: float | Tensor, seed: int | Tensor) -> Tensor:
    """Add a nearly normal number to each value: a sum of four bytes, hashed from its place."""
    places = torch.arange(images.shape[1:].numel(), device=images.device).view(images.shape[1:])
    bits = (places + seed * 251) % 2**32
    for odd in (0x21F0AAAD, 0x735A2D97):
        bits = (bits ^ bits >> 15) * odd % 2**32
    total = torch.stack([(bits ^ bits >> 15) >> n & 255 for n in (0, 8, 16, 24)]).sum(0) - 510
    return (images + (total * sigma * (1 / 147.8)).round()).clamp(0, 255).byte()
