"""The transform that every augmentation here is built on."""

from collections.abc import Sequence
from typing import Any

import torch
from PIL import Image
from torch import Tensor

from augkit.ops import checks, inputs
from augkit.ops.apply import apply_plan, apply_plan_to_pil
from augkit.ops.catalog import op_name
from augkit.ops.generators import RandomTransform
from augkit.ops.plan import Choice, Plan, Planner
from augkit.ops.scales import LEVELS, policy_scale


class Augment(RandomTransform):
    """Pad and crop, flip, then Cutout, with a separate draw for each image.

    Takes a PIL image, or a C,H,W or N,C,H,W tensor (uint8, or floats in 0–1), alone or with its
    labels, and returns the same kind. Subclasses put a policy between the flip and the Cutout.

    Args:
        crop: the padding, as a share of each side. 0.125 pads 4 px at 32 px.
        flip: mirror half of the images left to right.
        cutout: the side of a square to blank, as a share of the shorter side.
        fill: the grey value of pixels that are padded, uncovered or blanked.
        generator: a CPU generator to draw from; by default torch's own. A call may pass another.
    """

    def __init__(
        self,
        *,
        crop: float = 0.0,
        flip: bool = False,
        cutout: float = 0.0,
        fill: int = 128,
        generator: torch.Generator | None = None,
    ) -> None:
        super().__init__(generator)
        self.planner = Planner(
            *self.sub_policies(),
            crop=checks.share("crop, a share of the side,", crop),
            flip=checks.flag("flip", flip),
            cutout=checks.share("cutout, a share of the side,", cutout),
            fill=checks.whole("fill", fill, 0, 255),
        )
        self.compiled = False

    def sub_policies(self) -> tuple[Sequence[Sequence[Choice]], str]:
        """The sub-policies that each image picks one of, and the scale of their levels."""
        return [[]], "torchvision"

    def forward(self, *sample: Any, generator: torch.Generator | None = None) -> Any:
        first = sample[0] if len(sample) == 1 else sample
        if isinstance(first, Image.Image) or (type(first) is Tensor and first.ndim >= 3):
            return self._augment(first, generator)
        return inputs.map_image(lambda image: self._augment(image, generator), first)

    def draw(
        self, count: int, height: int, width: int, generator: torch.Generator | None = None
    ) -> Plan:
        """Everything random about `count` images. The host draws, whatever their device."""
        return self.planner.draw(count, height, width, self.generator_for(generator))

    def compile(self) -> None:  # type: ignore[override]
        """Pass the GPU kernels through `torch.compile`. The pixels stay the same."""
        self.compiled = True

    def extra_repr(self) -> str:
        names = ("crop", "flip", "cutout", "fill")
        return ", ".join(f"{name}={getattr(self.planner, name)}" for name in names)

    def _augment(self, images: Any, generator: torch.Generator | None) -> Any:
        if isinstance(images, Image.Image):
            return self._augment_pil(images, generator)
        batch = inputs.to_batch(images)
        if images.ndim == 3:
            self._refuse_pairing()
        count, _, height, width = batch.shape
        plan = self.draw(count, height, width, generator)
        return inputs.from_batch(apply_plan(batch, plan, self.compiled), like=images)

    def _augment_pil(self, image: Image.Image, generator: torch.Generator | None) -> Image.Image:
        inputs.check_pil(image)
        self._refuse_pairing()
        width, height = image.size
        return apply_plan_to_pil(image, self.draw(1, height, width, generator))

    def _refuse_pairing(self) -> None:
        if "SamplePairing" in self.planner.ops:
            raise ValueError(
                "SamplePairing blends an image with another from its batch, so it cannot augment "
                "a lone image. Pass an N,C,H,W batch, for example in a collate_fn"
            )


class _OneOp(Augment):
    def __init__(self, choice: Choice, scale: str, fill: int) -> None:
        self.choice, self.scale = choice, scale
        super().__init__(fill=fill)

    def sub_policies(self) -> tuple[Sequence[Sequence[Choice]], str]:
        return [[self.choice]], self.scale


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
    """Apply one op for certain. Only Cutout's place and SamplePairing's partner are drawn."""
    level = checks.whole("level", level, 0, LEVELS - 1)
    if sign not in (1, -1):
        raise ValueError(f"sign must be 1 or -1, got {sign!r}")
    choice = Choice(op_name(op), 1.0, range(level, level + 1), sign)
    return _OneOp(choice, policy_scale(scale), fill)(images, generator=generator)
