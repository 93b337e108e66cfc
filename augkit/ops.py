"""The paper's 16 ops as plain functions: uint8 N,C,H,W images in, and new images out.

A magnitude is a number, or an N,1,1,1 tensor with one for each image. The arithmetic is Pillow's,
which the paper used. A GPU runs these functions; the CPU's faster kernels are tested against them.
"""

import reprlib
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor

from augkit import photo_ops
from augkit._kernels.inputs import on_batch
from augkit._util import checks
from augkit.levels import WITHOUT_LEVEL, count_levels, magnitudes, policy_scale
from augkit.warps import ONE, affine, coordinates, rotation, warp

Number = float | Tensor


def shear_x(images: Tensor, slope: float, fill: int = 128) -> Tensor:
    return warp(images, affine(1, slope, 0, 0, 1, 0), fill)


def shear_y(images: Tensor, slope: float, fill: int = 128) -> Tensor:
    return warp(images, affine(1, 0, 0, slope, 1, 0), fill)


def translate_x(images: Tensor, pixels: float, fill: int = 128) -> Tensor:
    return warp(images, affine(1, 0, -pixels, 0, 1, 0), fill)


def translate_y(images: Tensor, pixels: float, fill: int = 128) -> Tensor:
    return warp(images, affine(1, 0, 0, 0, 1, -pixels), fill)


def rotate(images: Tensor, degrees: float, fill: int = 128) -> Tensor:
    return warp(images, rotation(degrees, *images.shape[2:]), fill)


def invert(images: Tensor) -> Tensor:
    return 255 - images


def solarize(images: Tensor, threshold: Number) -> Tensor:
    """Invert the values from the threshold up."""
    return torch.where(images.int() >= threshold, invert(images), images)


def posterize(images: Tensor, bits: Number) -> Tensor:
    """Keep only the highest bits of each value."""
    shade = 2 ** (8 - bits)
    return (images.int() // shade * shade).byte()


def autocontrast(images: Tensor) -> Tensor:
    """Stretch each channel so that its darkest value is 0 and its brightest 255."""
    low, high = images.amin((2, 3), keepdim=True), images.amax((2, 3), keepdim=True)
    # `255 / tensor` would multiply by a reciprocal, and differ from Pillow in the last bit.
    scale = torch.full_like(low, 255, dtype=torch.float64) / (high - low).clamp(min=1)
    return torch.where(high > low, (images * scale - low * scale).byte(), images)


def equalize(images: Tensor) -> Tensor:
    """Replace each value by its rank in its channel, so that all shades are about as common."""
    pixels = images.flatten(2).long()
    counts = pixels.new_zeros(*pixels.shape[:2], 256).scatter_add(
        2, pixels, torch.ones_like(pixels)
    )
    darker = (counts.cumsum(2) - counts).gather(2, pixels)  # for each pixel, how many are darker
    per_shade = darker.amax(2, keepdim=True) // 255
    ranks = ((darker + per_shade // 2) // per_shade.clamp(min=1)).clamp(max=255)
    return torch.where(per_shade > 0, ranks, pixels).byte().view_as(images)


def brightness(images: Tensor, factor: Number) -> Tensor:
    return blend(images.new_zeros(1), images, factor)


def contrast(images: Tensor, factor: Number) -> Tensor:
    area = images.shape[2] * images.shape[3]
    mean = (grey(images).sum((2, 3), keepdim=True) + area // 2) // area
    return blend(mean, images, factor)


def color(images: Tensor, factor: Number) -> Tensor:
    return blend(grey(images), images, factor)


def sharpness(images: Tensor, factor: Number) -> Tensor:
    """The dull version is a 3×3 mean with weight 5 in the middle. The border stays as it is."""
    wide, smooth = images.short(), images.clone()
    rows = wide[:, :, :-2] + wide[:, :, 1:-1] + wide[:, :, 2:]
    nine = rows[..., :-2] + rows[..., 1:-1] + rows[..., 2:]
    smooth[:, :, 1:-1, 1:-1] = (nine + 4 * wide[:, :, 1:-1, 1:-1] + 6) // 13
    return blend(smooth, images, factor)


def cutout(images: Tensor, side: int, y: Number, x: Number, fill: int = 128) -> Tensor:
    """Blank a square about the pixel (y, x). It may hang over the edge."""
    top, left = y - side // 2, x - side // 2
    return blank(images, top, left, top + side, left + side, fill)


def sample_pairing(images: Tensor, weight: Number, partners: Tensor) -> Tensor:
    """Blend in another image. The label stays that of the first."""
    return blend(images, partners, weight)


def blend(dull: Tensor, images: Tensor, factor: Number) -> Tensor:
    """A factor of 0 gives the dull version, 1 the images, and more than 1 exaggerates."""
    dull = dull.float()
    return (dull + factor * (images - dull)).clamp(0, 255).byte()


def grey(images: Tensor) -> Tensor:
    if images.shape[1] == 1:
        return images
    red, green, blue = images.int().split(1, dim=1)
    return (19595 * red + 38470 * green + 7471 * blue + ONE // 2) // ONE  # 30 %, 59 % and 11 %


def blank(images: Tensor, *box_and_fill: Any) -> Tensor:
    (y, x), (top, left, bottom, right, fill) = coordinates(images), box_and_fill
    return torch.where(((top <= y) & (y < bottom)) & ((left <= x) & (x < right)), fill, images)


class Op(NamedTuple):
    function: Callable[..., Tensor]
    own: bool = False  # a user's, which is called as function(images, strength)


WARPS = {"ShearX": shear_x, "ShearY": shear_y, "TranslateX": translate_x, "TranslateY": translate_y}
WARPS |= {"Rotate": rotate}
OPS = {
    **{name: Op(function) for name, function in WARPS.items()},
    **{"AutoContrast": Op(autocontrast), "Invert": Op(invert), "Equalize": Op(equalize)},
    **{"Solarize": Op(solarize), "Posterize": Op(posterize), "Contrast": Op(contrast)},
    **{"Color": Op(color), "Brightness": Op(brightness), "Sharpness": Op(sharpness)},
    **{"Cutout": Op(cutout), "SamplePairing": Op(sample_pairing)},
}
PAPER_OPS = tuple(OPS)
TORCHVISION_OPS = PAPER_OPS[:14]
WARPS |= {"QuarterTurn": photo_ops.quarter_turn, "Zoom": photo_ops.zoom}
OPS |= {
    **{"VerticalFlip": Op(photo_ops.vertical_flip), "QuarterTurn": Op(photo_ops.quarter_turn)},
    **{"Zoom": Op(photo_ops.zoom), "Hue": Op(photo_ops.hue)},
    **{"Blur": Op(photo_ops.blur), "Noise": Op(photo_ops.noise)},
}
PHOTO_OPS = tuple(OPS)[len(PAPER_OPS) :]


def op_name(text: Any) -> str:
    """The op's own spelling of `text`, whatever its letter case."""
    for name in reversed(OPS):  # a user's "blur" comes before our "Blur"
        if isinstance(text, str) and name.lower() == text.strip().lower():
            return name
    raise ValueError(
        f"unknown op {reprlib.repr(text)}; the ops are {', '.join(OPS)}. "
        "Add one of your own with augkit.register_op"
    )


def register_op(name: str, function: Callable[[Tensor, float], Tensor]) -> None:
    """Add an op: `function(images, strength)` maps a uint8 N,C,H,W batch to one like it.

    `strength` is level / 9. Registering a name again replaces it, so a notebook cell can rerun.
    Only the names of the paper's 16 are taken.
    """
    if not isinstance(name, str) or not name.isidentifier():
        raise ValueError(f"an op's name must be one word, such as 'Fog', got {name!r}")
    if not callable(function):
        raise TypeError(f"op {name} needs a function(images, strength), got {function!r}")
    for other, op in OPS.items():
        if other.lower() == name.lower() and (other in PAPER_OPS or (op.own and other != name)):
            raise ValueError(f"the name {name!r} is taken by the op {other}")
    OPS[name] = Op(function, own=True)


def apply_op(
    images: Any,
    op: str,
    level: int,
    sign: int = 1,
    scale: str = "torchvision",
    fill: int = 128,
    *,
    generator: torch.Generator | None = None,
) -> Any:
    """Apply one op for certain. Only Cutout's place, a partner and Noise's seed are drawn."""
    op, top = op_name(op), count_levels(policy_scale(scale)) - 1
    level = checks.whole("level", level, 0, top)
    function, fill = OPS[op].function, checks.whole("fill", fill, 0, 255)
    if sign not in (1, -1):
        raise ValueError(f"sign must be 1 or -1, got {sign!r}")

    def apply(batch: Tensor) -> Tensor:
        n, _, height, width = batch.shape
        if OPS[op].own:
            return checks.like(batch, function(batch.clone(), level / top), op)
        if op in WITHOUT_LEVEL and op not in WARPS:
            return function(batch)
        magnitude = magnitudes(op, scale, height, width)[level][int(sign < 0)]
        draws = torch.rand(2, n, 1, 1, 1, generator=generator, device="cpu").to(batch.device)
        if op == "Cutout":
            return function(
                batch, magnitude, (draws[0] * height).int(), (draws[1] * width).int(), fill
            )
        if op == "Noise":
            return function(batch, magnitude, (draws[0] * 2**24).long())
        if op == "SamplePairing":  # with any image but itself
            others = (
                torch.arange(1, n + 1, device=batch.device) + (draws[0].flatten() * (n - 1)).long()
            )
            return function(batch, magnitude, batch[others % n])
        return function(batch, magnitude, fill) if op in WARPS else function(batch, magnitude)

    return on_batch(apply, images, pairing=op == "SamplePairing")
