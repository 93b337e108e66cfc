"""Hand a plan to the kernels for the images' device, and call users' own ops between its steps."""

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torchvision.transforms.functional import pil_to_tensor, to_pil_image

from augkit._kernels import batched, cpu
from augkit._kernels.plan import Plan
from augkit._kernels.steps import KERNEL, USER
from augkit._util import checks


def apply_plan(images: Tensor, plan: Plan) -> Tensor:
    """New uint8 N,C,H,W images, each put through its own steps."""
    originals = images = images.contiguous()
    if not plan.functions:
        return _run(images, plan.steps, originals)
    for i in range(plan.steps.shape[1]):
        images = _run(images, plan.steps[:, i : i + 1].copy(), originals)
        _call_user_ops(images, plan.steps[:, i], plan)
    return images


def apply_plan_to_pil(image: Image.Image, plan: Plan) -> Image.Image:
    """For one small image, making tensors would cost more than the kernels do."""
    if plan.functions:
        return to_pil_image(apply_plan(pil_to_tensor(image)[None], plan)[0])
    result = image.copy()
    if np.count_nonzero(plan.steps):
        width, height = image.size
        if image.mode == "RGB":
            pixels = cpu.run_on_pixels(image.tobytes("raw", "RGBX"), plan.steps, height, width)
            result.frombytes(pixels.data, "raw", "RGBX")
        else:
            grey = np.frombuffer(bytearray(image.tobytes()), np.uint8).reshape(1, 1, height, width)
            result.frombytes(cpu.run(grey, plan.steps, grey).data)
    return result


def _run(images: Tensor, steps: np.ndarray, originals: Tensor) -> Tensor:
    if not images.is_cpu:
        return batched.run(images, steps, originals)
    pixels = images.numpy()
    partners = pixels if originals is images else originals.numpy()
    return torch.from_numpy(cpu.run(pixels, steps, partners))


def _call_user_ops(images: Tensor, steps: np.ndarray, plan: Plan) -> None:
    calls = np.where(steps[:, KERNEL] == USER, steps[:, 1], -1)
    for call in np.unique(calls[calls >= 0]):
        name, function, strength = plan.functions[call]
        chosen = torch.from_numpy(np.flatnonzero(calls == call))
        chosen = chosen.to(images.device, non_blocking=True)
        batch = images[chosen]
        images[chosen] = checks.like(batch, function(batch, strength), name)
