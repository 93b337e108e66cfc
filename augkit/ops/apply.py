"""Hand a plan to the kernels for the images' device, and call users' own ops between its steps."""

import numpy as np
import torch
from torch import Tensor

from augkit.ops import batched, cpu
from augkit.ops.plan import Plan
from augkit.ops.steps import KERNEL, USER


def apply_plan(images: Tensor, plan: Plan, compiled: bool = False) -> Tensor:
    """New uint8 N,C,H,W images, each put through its own steps."""
    originals = images = images.contiguous()
    if not plan.functions:
        return _run(images, plan.steps, originals, compiled)
    for i in range(plan.steps.shape[1]):
        images = _run(images, plan.steps[:, i : i + 1].copy(), originals, compiled)
        _call_user_ops(images, plan.steps[:, i], plan)
    return images


def _run(images: Tensor, steps: np.ndarray, originals: Tensor, compiled: bool) -> Tensor:
    if not images.is_cpu:
        return batched.run(images, steps, originals, compiled)
    out = torch.empty_like(images)
    cpu.run(images.numpy(), steps, originals.numpy(), out.numpy())
    return out


def _call_user_ops(images: Tensor, steps: np.ndarray, plan: Plan) -> None:
    calls = np.where(steps[:, KERNEL] == USER, steps[:, 1], -1)
    for call in np.unique(calls[calls >= 0]):
        name, function, strength = plan.functions[call]
        chosen = torch.from_numpy(np.flatnonzero(calls == call))
        chosen = chosen.to(images.device, non_blocking=True)
        wanted = (torch.uint8, (len(chosen), *images.shape[1:]), images.device)
        result = function(images[chosen], strength)
        is_tensor = isinstance(result, Tensor)
        got = (result.dtype, tuple(result.shape), result.device) if is_tensor else type(result)
        if got != wanted:
            raise ValueError(f"op {name} must return a batch like its input, {wanted}, not {got}")
        images[chosen] = result
