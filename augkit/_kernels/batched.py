"""Carry out a plan on any device, with the functions of ops.py: one call for each kind of step."""

import numpy as np
import torch
from torch import Tensor

from augkit import ops, photo_ops, warps
from augkit._kernels import steps as ids
from augkit._kernels.steps import COLUMNS, KERNEL, USER

WHOLE_IMAGE = {ids.AUTOCONTRAST: ops.autocontrast, ids.EQUALIZE: ops.equalize}
BLENDS: dict = {ids.BRIGHTNESS: ops.brightness, ids.CONTRAST: ops.contrast}
BLENDS |= {ids.COLOR: ops.color, ids.SHARPNESS: ops.sharpness, ids.HUE: photo_ops.hue}


def run(images: Tensor, plan: np.ndarray, originals: Tensor) -> Tensor:
    """Carry out N,S,8 steps. SamplePairing's partners come from `originals`.

    The host holds the plan, so it knows which images need which op and never asks the device.
    """
    images = images.clone()
    for steps in plan.swapaxes(0, 1):
        for kernel in np.unique(steps[steps[:, KERNEL] > USER, KERNEL]):
            chosen = np.flatnonzero(steps[:, KERNEL] == kernel)
            rows, index = (
                torch.from_numpy(array).to(images.device, non_blocking=True)
                for array in (steps[chosen], chosen)
            )
            images[index] = apply(kernel, images[index], rows, originals)
    return images


def apply(kernel: int, images: Tensor, rows: Tensor, originals: Tensor) -> Tensor:
    _, *numbers, fill = rows.view(-1, COLUMNS, 1, 1, 1).unbind(1)
    if kernel == ids.WARP:
        return warps.warp(images, tuple(numbers), fill.byte())
    if kernel == ids.BOX:
        return ops.blank(images, *numbers[:4], fill.byte())
    if kernel == ids.BITS:
        return ops.posterize(ops.solarize(images, numbers[0]), numbers[1])
    if kernel in WHOLE_IMAGE:
        return WHOLE_IMAGE[kernel](images)
    if kernel == ids.BLUR:
        return photo_ops.smoothed(images, numbers[:4])
    factor = numbers[0].view(torch.float32)
    if kernel == ids.NOISE:
        return photo_ops.noise(images, factor, numbers[1].long())
    if kernel == ids.PAIR:
        return ops.sample_pairing(images, factor, originals[rows[:, 2]])
    return BLENDS[kernel](images, factor)
