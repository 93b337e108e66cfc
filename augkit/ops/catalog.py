"""The paper's 16 ops, and any that a user adds."""

import reprlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
from torch import Tensor

from augkit.ops import steps
from augkit.ops.scales import SCALES, WITHOUT_LEVEL
from augkit.ops.steps import Row, bits, blend, box, pair, rotate, row, warp

UserFunction = Callable[[Tensor, float], Tensor]


@dataclass(frozen=True)
class Op:
    name: str
    # (magnitude, height, width) -> the step that carries the op out
    step: Callable[[float, int, int], Row] = lambda m, h, w: row(steps.USER)
    # (height, width) -> the side that it measures; None where the image's size plays no part
    side: Callable[[int, int], int] | None = None
    function: UserFunction | None = None  # only a user's op has one

    @property
    def has_level(self) -> bool:
        return self.name not in WITHOUT_LEVEL

    def magnitudes(self, scale: str, height: int, width: int) -> list[tuple[float, float]]:
        """For each level of one of the paper's ops, its magnitudes with sign +1 and sign -1."""
        return SCALES[scale][self.name](self.side(height, width) if self.side else 0)

    def rows(self, scale: str, height: int, width: int) -> np.ndarray:
        """The steps for all those magnitudes: level L has rows 2L and 2L + 1."""
        return _rows(self, scale, height, width) if self.side else _rows(self, scale, 0, 0)


@lru_cache(maxsize=4096)
def _rows(op: Op, scale: str, height: int, width: int) -> np.ndarray:
    pairs = op.magnitudes(scale, height, width)
    return np.array([op.step(m, height, width) for both in pairs for m in both], np.int32)


OPS = {
    op.name: op
    for op in [
        Op("ShearX", lambda m, h, w: warp(1, m, 0, 0, 1, 0)),
        Op("ShearY", lambda m, h, w: warp(1, 0, 0, m, 1, 0)),
        Op("TranslateX", lambda m, h, w: warp(1, 0, -m, 0, 1, 0), side=lambda h, w: w),
        Op("TranslateY", lambda m, h, w: warp(1, 0, 0, 0, 1, -m), side=lambda h, w: h),
        Op("Rotate", rotate, side=min),
        Op("AutoContrast", lambda m, h, w: row(steps.AUTOCONTRAST)),
        Op("Invert", lambda m, h, w: bits(invert_from=0)),
        Op("Equalize", lambda m, h, w: row(steps.EQUALIZE)),
        Op("Solarize", lambda m, h, w: bits(invert_from=m)),
        Op("Posterize", lambda m, h, w: bits(keep=m)),
        Op("Contrast", lambda m, h, w: blend(steps.CONTRAST, m)),
        Op("Color", lambda m, h, w: blend(steps.COLOR, m)),
        Op("Brightness", lambda m, h, w: blend(steps.BRIGHTNESS, m)),
        Op("Sharpness", lambda m, h, w: blend(steps.SHARPNESS, m)),
        Op("Cutout", lambda m, h, w: box(m), side=min),
        Op("SamplePairing", lambda m, h, w: pair(m)),
    ]
}
PAPER_OPS = tuple(OPS)
TORCHVISION_OPS = tuple(name for name in OPS if name not in ("Cutout", "SamplePairing"))


def op_name(text: Any) -> str:
    """The op's own spelling of `text`, whatever its letter case."""
    if isinstance(text, str):
        for name in OPS:
            if name.lower() == text.strip().lower():
                return name
    raise ValueError(
        f"unknown op {reprlib.repr(text)}; the ops are {', '.join(OPS)}. "
        "Add one of your own with augkit.register_op"
    )


def register_op(name: str, function: UserFunction) -> None:
    """Add an op: `function(images, strength)` maps a uint8 N,C,H,W batch to one like it.

    `strength` is level / 9. Registering a name again replaces it, so a notebook cell can rerun.
    """
    if not isinstance(name, str) or not name.isidentifier():
        raise ValueError(f"an op's name must be one word, such as 'Blur', got {name!r}")
    if not callable(function):
        raise TypeError(f"op {name} needs a function(images, strength), got {function!r}")
    for other in OPS:
        if other.lower() == name.lower() and (other != name or other in PAPER_OPS):
            raise ValueError(f"the name {name!r} is taken by the op {other}")
    OPS[name] = Op(name, function=function)
