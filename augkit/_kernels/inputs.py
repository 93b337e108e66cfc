"""From what a caller passes to the uint8 pixels that kernels take, and back."""

import re
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.utils._pytree import tree_flatten_with_path, tree_unflatten
from torchvision import tv_tensors
from torchvision.transforms.functional import pil_to_tensor, to_pil_image

from augkit._util.checks import MAX_SIDE

PLACES = re.compile(
    r"(^|/)(gt_|seg_)?((b|bnd|bounding_)?box(es)?|masks?|keypoints|segmentation)(/|$)"
)
LABELS = re.compile(r"(.*/)?(labels?|targets?|y|class(es)?)")


def on_batch(function: Callable[[Tensor], Tensor], sample: Any, pairing: bool = False) -> Any:
    """Apply a function of uint8 batches to the image or batch in `sample`, of whatever kind."""

    def apply(images: Any) -> Any:
        if isinstance(images, Image.Image):
            check_pil(images)
            return to_pil_image(apply(pil_to_tensor(images)))
        batch = to_batch(images)
        if pairing and images.ndim == 3:
            raise ValueError(
                "SamplePairing blends an image with another from its batch, so it cannot augment "
                "a lone image. Pass an N,C,H,W batch, for example in a collate_fn"
            )
        return from_batch(function(batch), like=images)

    return (
        apply(sample) if type(sample) is Tensor and sample.ndim >= 3 else map_image(apply, sample)
    )


def map_image(function: Callable[[Any], Any], sample: Any) -> Any:
    """Apply `function` to the one image or batch in nested tuples, lists and dicts."""
    leaves, keys, structure = flatten(sample)
    found = [i for i, leaf in enumerate(leaves) if _is_image(leaf) and not _is_marked(leaf)]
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
    refuse_places(leaves, keys, found[0])
    if isinstance(image, tv_tensors.Image):
        leaves[found[0]] = tv_tensors.wrap(function(image.as_subclass(Tensor)), like=image)
    else:
        leaves[found[0]] = function(image)
    return tree_unflatten(leaves, structure)


def flatten(sample: Any) -> tuple[list, list[str], Any]:
    """A sample's leaves, the keys in dicts that each lies under, and the structure."""

    def is_numbers(node: Any) -> bool:  # a box, say, or a list of them
        first = node[0] if isinstance(node, list | tuple) and node and node is not sample else None
        return isinstance(first, int | float) or (first is not None and is_numbers(first))

    pairs, structure = tree_flatten_with_path(sample, is_numbers)
    keys = [[str(step.key).lower() for step in path if hasattr(step, "key")] for path, _ in pairs]
    return [leaf for _, leaf in pairs], ["/".join(path) for path in keys], structure


def refuse_places(leaves: list, keys: list[str], image: int) -> None:
    """Labels pass through. What points at places in the image would no longer line up with it."""
    shape = (1, *x.size[::-1]) if isinstance(x := leaves[image], Image.Image) else x.shape
    count = shape[0] if len(shape) == 4 else 1
    for n, (leaf, key) in enumerate(zip(leaves, keys, strict=True)):
        if n != image and (
            _is_marked(leaf) or PLACES.search(key) or _points(leaf, count, shape[-2:])
        ):
            raise TypeError(
                f"cannot augment a sample that holds {_describe(leaf)}{' as ' * bool(key)}{key}: "
                "only the image's pixels move, which would misalign boxes, masks and "
                "keypoints: they would no longer line up"
            )


def _is_marked(leaf: Any) -> bool:
    return isinstance(leaf, tv_tensors.TVTensor) and not isinstance(leaf, tv_tensors.Image)


def _points(leaf: Any, count: int, size: Sequence[int]) -> bool:
    """Whether a plain array looks like a mask, boxes or keypoints, and not like `count` labels."""
    if isinstance(leaf, list | tuple):
        leaf = np.array(leaf, object)
        if not all(isinstance(x, int | float) for x in leaf.flat):  # ragged, or with names
            return leaf.ndim > 1 or any(isinstance(x, list | tuple) for x in leaf)
    if not isinstance(leaf, Tensor | np.ndarray) or not leaf.ndim or str(leaf.dtype)[0] in "<|":
        return False
    is_mask, width = tuple(leaf.shape[-2:]) == tuple(size), leaf.shape[-1]
    if leaf.ndim > 2:
        return is_mask or width <= 5
    if leaf.ndim == 2 and len(leaf) != count:
        return True
    widths = (4,) if count > 1 or leaf.ndim == 1 else (2, 3, 4, 5)
    if not (is_mask or (width in widths and (leaf.ndim == 2 or count == 1))):
        return False
    soft = leaf.min() >= 0 and np.all(abs(np.array(leaf.tolist()).sum(-1) - 1) < 1e-2)
    return not (soft or (not is_mask and ((leaf == 0) | (leaf == 1)).all()))


def _is_image(leaf: Any) -> bool:
    if isinstance(leaf, Tensor | np.ndarray):
        return leaf.ndim >= 3  # labels, even one-hot, have fewer
    return isinstance(leaf, Image.Image)


def _describe(leaf: Any) -> str:
    if isinstance(leaf, Tensor | np.ndarray) and not _is_marked(leaf):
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


def find_images_and_labels(leaves: list, keys: list[str]) -> tuple[int, int]:
    """Among several tensors, the labels have such a key in a dict, and else come first."""
    tensors = [i for i, x in enumerate(leaves) if isinstance(x, Tensor) and not _is_marked(x)]
    if len(tensors) < 2:
        kinds = ", ".join(type(leaf).__name__ for leaf in leaves[:4])
        raise TypeError(f"PatchMix takes two tensors, a batch and its labels; it got {kinds}")
    images, *rest = sorted(tensors, key=lambda i: -leaves[i].ndim)
    labels = sorted(rest)[:1] if not any(keys) else rest
    if len(labels) > 1 or any(LABELS.fullmatch(key) for key in keys):
        labels = [i for i in rest if LABELS.fullmatch(keys[i])] or [
            i for i in rest if "label" in keys[i]
        ]
    if len(labels) != 1:
        raise TypeError(
            f"which of {[keys[i] for i in rest]} holds the labels? Put a tensor at 'label'"
        )
    refuse_places([None if i in labels else x for i, x in enumerate(leaves)], keys, images)
    return images, labels[0]


def check_batch(images: Tensor, labels: Tensor, num_classes: int) -> np.ndarray:
    """Refuse what cannot be mixed, and return each image's class on the host."""
    shape = tuple(images.shape)
    if images.ndim != 4 or (shape[3] in (1, 3) and shape[1] > 4):
        raise ValueError(f"PatchMix takes a batch shaped N,C,H,W (not channels-last), not {shape}")
    if labels.shape not in [shape[:1], (shape[0], num_classes)]:
        wanted = f"({shape[0]},) or ({shape[0]}, {num_classes})"
        raise ValueError(f"labels must be shaped {wanted}, not {tuple(labels.shape)}")
    if labels.ndim == 1 and labels.is_floating_point():
        raise TypeError(f"class numbers must be integers, not {labels.dtype}")
    classes = (labels if labels.ndim == 1 else labels.argmax(1)).cpu().numpy()
    if len(classes) and not 0 <= classes.min() <= classes.max() < num_classes:
        found = f"{classes.min()} to {classes.max()}"
        raise ValueError(f"labels run from {found}, but num_classes is {num_classes}")
    return classes
