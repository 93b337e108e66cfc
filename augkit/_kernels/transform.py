"""The transform that every augmentation here is built on."""

from typing import Any

import torch
from PIL import Image
from torch import Tensor

from augkit._kernels import inputs
from augkit._kernels.apply import apply_plan, apply_plan_to_pil
from augkit._kernels.generators import RandomTransform
from augkit._kernels.plan import Plan, Planner
from augkit._util import checks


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

    policy: Any = None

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
            self.policy.sub_policies if self.policy else [[]],
            self.policy.scale if self.policy else "torchvision",
            crop=checks.share("crop, a share of the side,", crop),
            flip=checks.flag("flip", flip),
            cutout=checks.share("cutout, a share of the side,", cutout),
            fill=checks.whole("fill", fill, 0, 255),
        )
        self.pairing = "SamplePairing" in self.planner.ops

    def forward(self, *sample: Any, generator: torch.Generator | None = None) -> Any:
        first = sample[0] if len(sample) == 1 else sample
        if isinstance(first, Image.Image) and not self.pairing:  # the quick way, with no tensors
            inputs.check_pil(first)
            return apply_plan_to_pil(first, self.draw(1, first.height, first.width, generator))
        return inputs.on_batch(lambda batch: self._augment(batch, generator), first, self.pairing)

    def draw(
        self, count: int, height: int, width: int, generator: torch.Generator | None = None
    ) -> Plan:
        """Everything random about `count` images. The host draws, whatever their device."""
        return self.planner.draw(count, height, width, self.generator_for(generator))

    def compile(self) -> None:  # type: ignore[override]
        """Does nothing. nn.Module's own would have `torch.compile` trace into Numba."""

    def extra_repr(self) -> str:
        names = ("crop", "flip", "cutout", "fill")
        return ", ".join(f"{name}={getattr(self.planner, name)}" for name in names)

    def _augment(self, batch: Tensor, generator: torch.Generator | None) -> Tensor:
        count, _, height, width = batch.shape
        return apply_plan(batch, self.draw(count, height, width, generator))
