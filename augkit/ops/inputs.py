"""From what a caller passes to the uint8 pixels that kernels take, and back."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.utils._pytree import tree_flatten, tree_unflatten
from torchvision import tv_tensors

from augkit.ops.checks import MAX_SIDE


def map_image(function: Callable[[Any], Any], sample: Any) -> Any:
    """Apply `function` to the one image or batch in nested tuples, lists and dicts."""
    leaves, structure = tree_flatten(sample)
    for leaf in leaves:
        if isinstance(leaf, tv_tensors.TVTensor) and not isinstance(leaf, tv_tensors.Image):
            raise TypeError(
                f"cannot augment a sample that holds {type(leaf).__name__}: the ops move the "
                "pixels of images alone, so boxes, masks and keypoints would no longer line up"
            )
    found = [i for i, leaf in enumerate(leaves) if _is_image(leaf)]
    if not found:
        kinds = ", ".join(map(_describe, leaves[:4])) or "nothing"
        raise TypeError(f"expected a PIL image, or a C,H,W or N,C,H,W tensor, got {kinds}")
    if len(found) > 1:
        raise TypeError(
            f"expected one image or one batch, found {len(found)}. Stack images into an N,C,H,W "
            "batch; a mask beside an image is refused, as it would no longer line up"
        )
    image = leaves[found[0]]
    if isinstance(image, np.ndarray):
        raise TypeError(
            f"got a {_describe(image)}; pass Image.fromarray(array), or a tensor with its "
            "channels first, such as torch.from_numpy(array).movedim(-1, -3)"
        )
    if isinstance(image, tv_tensors.Image):
        leaves[found[0]] = tv_tensors.wrap(function(image.as_subclass(Tensor)), like=image)
    else:
        leaves[found[0]] = function(image)
    return tree_unflatten(leaves, structure)


def _is_image(leaf: Any) -> bool:
    if isinstance(leaf, Tensor | np.ndarray):
        return leaf.ndim >= 3  # labels, even one-hot, have fewer
    return isinstance(leaf, Image.Image)


def _describe(leaf: Any) -> str:
    if isinstance(leaf, Tensor | np.ndarray):
        kind = "tensor" if isinstance(leaf, Tensor) else "NumPy array"
        return f"{kind} of shape {tuple(leaf.shape)}"
    return type(leaf).__name__


def check_size(height: int, width: int) -> None:
    if not (0 < height <= MAX_SIDE and 0 < width <= MAX_SIDE):
        raise ValueError(f"image sides must be 1 to {MAX_SIDE:,} px, got {height}×{width}")


def to_batch(images: Tensor) -> Tensor:
    """A C,H,W or N,C,H,W tensor as uint8 N,C,H,W."""
    shape = images.shape
    if len(shape) not in (3, 4) or shape[-3] not in (1, 3):
        hint = "; a grey image needs a channel axis too"
        if len(shape) in (3, 4) and shape[-1] in (1, 3):
            hint = "; this looks channels-last, so use images.movedim(-1, -3)"
        raise ValueError(
            f"expected C,H,W or N,C,H,W with 1 or 3 channels, got shape {tuple(shape)}{hint}"
        )
    check_size(shape[-2], shape[-1])
    if images.dtype != torch.uint8:
        images = _quantise(images)
    return images if len(shape) == 4 else images[None]


def from_batch(batch: Tensor, like: Tensor) -> Tensor:
    if like.dtype != torch.uint8:
        # A GPU divides by a Python number through its reciprocal, which is a last bit off.
        batch = (batch / torch.full((), 255, dtype=like.dtype, device=like.device)).to(like.dtype)
    return batch if like.ndim == 4 else batch[0]


def _quantise(images: Tensor) -> Tensor:
    if not images.is_floating_point():
        raise TypeError(f"images must be uint8, or floats from 0 to 1, got {images.dtype}")
    values = images.detach().float().mul(255).round_()
    low, high = map(float, values.aminmax()) if values.numel() else (0, 0)
    if not 0 <= low <= high <= 255:
        raise ValueError(
            f"float images must lie in 0–1, got values from {low / 255:.3g} to {high / 255:.3g}; "
            "augment before normalising"
        )
    return values.byte()


def check_pil(image: Image.Image) -> None:
    if image.mode not in ("RGB", "L"):
        raise ValueError(f"PIL images must be RGB or L, got {image.mode}; use .convert('RGB')")
    width, height = image.size
    check_size(height, width)
