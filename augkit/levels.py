"""What a level means. The paper gives only ranges, and its readers cut them up differently.

A scale maps an op's name to a function of the image's side. That gives one pair of magnitudes for
each level: the one for sign +1 and the one for sign -1.
"""

import reprlib
from collections.abc import Callable, Iterable
from typing import Any

import torch

Magnitudes = list[tuple[float, float]]
Scale = dict[str, Callable[[int], Magnitudes]]

LEVELS = 10
FINE_LEVELS = 31  # RandAugment's and TrivialAugment's
ENHANCERS = ("Contrast", "Color", "Brightness", "Sharpness")
WITHOUT_LEVEL = ("AutoContrast", "Invert", "Equalize", "VerticalFlip", "QuarterTurn")


def signed(values: Iterable[float], centre: float = 0) -> Magnitudes:
    return [(centre + value, centre - value) for value in values]


def unsigned(values: Iterable[float]) -> Magnitudes:
    return [(value, value) for value in values]


def torchvision_scale(
    levels: int,
    shear: float = 0.3,
    shift: Callable[[int], float] = lambda side: 150 / 331 * side,
    degrees: float = 30,
    enhance: float = 0.9,
    lost_bits: int = 4,
) -> Scale:
    def ramp(start: float, end: float) -> list[float]:
        # In float32, as torchvision computes them: the last bit can move a pixel.
        return torch.linspace(start, end, levels, dtype=torch.float32, device="cpu").tolist()

    return {
        "ShearX": lambda _: signed(ramp(0, shear)),
        "ShearY": lambda _: signed(ramp(0, shear)),
        "TranslateX": lambda side: signed(map(int, ramp(0, shift(side)))),
        "TranslateY": lambda side: signed(map(int, ramp(0, shift(side)))),
        "Rotate": lambda _: signed(ramp(0, degrees)),
        "Solarize": lambda _: unsigned(ramp(255, 0)),
        "Posterize": lambda _: unsigned(8 - round(bits) for bits in ramp(0, lost_bits)),
        **dict.fromkeys(ENHANCERS, lambda _: signed(ramp(0, enhance), centre=1)),
        **dict.fromkeys(WITHOUT_LEVEL, lambda _: unsigned([0] * levels)),
        # torchvision lacks these two, so we cut the paper's ranges in its manner.
        "Cutout": lambda side: unsigned(map(round, ramp(0, 60 / 331 * side))),
        "SamplePairing": lambda _: unsigned(ramp(0, 0.4)),
        # The ops beyond the paper
        "QuarterTurn": lambda _: signed([90] * levels),
        "Zoom": lambda _: [(factor, 1 / factor) for factor in ramp(1, 1.45)],
        "Hue": lambda _: signed(ramp(0, 0.18)),
        "Blur": lambda _: unsigned(ramp(0, 1.8)),
        "Noise": lambda _: unsigned(ramp(0, 27)),
    }


def google_scale() -> Scale:
    """The authors' CIFAR code. Its pixel counts are for 32 px; ours grow with the side."""
    levels = range(LEVELS)
    return torchvision_scale(LEVELS) | {
        "ShearX": lambda _: signed(0.03 * level for level in levels),
        "ShearY": lambda _: signed(0.03 * level for level in levels),
        "TranslateX": lambda side: signed(level * side // 32 for level in levels),
        "TranslateY": lambda side: signed(level * side // 32 for level in levels),
        "Rotate": lambda _: signed(3 * level for level in levels),
        "Solarize": lambda _: unsigned(256 - 256 * level // 10 for level in levels),
        "Posterize": lambda _: unsigned(4 - 4 * level // 10 for level in levels),
        **dict.fromkeys(ENHANCERS, lambda _: unsigned(0.1 + 0.18 * level for level in levels)),
        "Cutout": lambda side: unsigned(2 * level * side // 32 for level in levels),
        "SamplePairing": lambda _: unsigned(0.04 * level for level in levels),
    }


SCALES = {
    "torchvision": torchvision_scale(LEVELS),
    "google": google_scale(),
    "rand": torchvision_scale(FINE_LEVELS),
    "wide": torchvision_scale(
        FINE_LEVELS, shear=0.99, shift=lambda _: 32, degrees=135, enhance=0.99, lost_bits=6
    ),
}


def magnitudes(op: str, scale: str, height: int, width: int) -> Magnitudes:
    """For each level of one of our ops, its magnitudes on images of this size."""
    side = {"TranslateX": width, "TranslateY": height}.get(op, min(height, width))
    return SCALES[scale][op](side)


def count_levels(scale: str) -> int:
    return FINE_LEVELS if scale in ("rand", "wide") else LEVELS


def policy_scale(scale: Any) -> str:
    if not isinstance(scale, str) or scale not in SCALES:
        raise ValueError(f"scale must be one of {', '.join(SCALES)}, got {reprlib.repr(scale)}")
    return str(scale)
