"""What a trained model says about held-out images."""

from typing import Any

import torch
from torch import Tensor, nn

from augkit.datasets import Split

EVALUATION_PIXELS = {"cpu": 256 * 32 * 32, "cuda": 2048 * 32 * 32}  # a CPU wants its cache


def evaluation_batch(model: nn.Module, images: Tensor) -> int:
    """How many such images to put through a model at once."""
    device = next(model.parameters()).device
    resized = [size for part in model.modules() if (size := getattr(part, "resize_to", None))]
    height, width = resized[0] if resized else images.shape[2:]
    return max(1, EVALUATION_PIXELS[device.type] // (height * width))


@torch.no_grad()
def predict(model: nn.Module, images: Tensor) -> Tensor:
    """The logits for each image, on the host."""
    device, was_training = next(model.parameters()).device, model.training
    model.eval()
    size = evaluation_batch(model, images)
    logits = torch.cat([model(batch.to(device)) for batch in images.split(size)])
    model.train(was_training)
    return logits.cpu()


def class_weights(labels: Tensor) -> Tensor:
    """A weight for each image, summing to 1, under which every class counts the same."""
    weights = 1 / torch.bincount(labels)[labels].double()
    return weights / weights.sum()


def accuracy(model: nn.Module, split: Split) -> float:
    return (predict(model, split.images).argmax(1) == split.labels).double().mean().item()


def weighted_mean(values: Tensor, labels: Tensor) -> tuple[float, float]:
    """The mean in which every class counts the same, and its standard error over images."""
    weights, values = class_weights(labels), values.double()
    mean = (weights * values).sum()
    return mean.item(), (weights * (values - mean)).norm().item()


def mirror_test(model: nn.Module, split: Split) -> dict[str, Any]:
    """Mirroring is safe if a model that only saw upright images reads mirrored ones as well."""
    plain, mirrored = (
        (predict(model, images).argmax(1) == split.labels).double()
        for images in (split.images, split.images.flip(-1))
    )
    score, score_error = weighted_mean(plain, split.labels)
    drop, drop_error = weighted_mean(plain - mirrored, split.labels)
    learned = score - 2 * score_error > 1 / len(split.labels.unique())
    reason = f"a child scored {score:.1%} on validation images and {score - drop:.1%} mirrored"
    if not learned:
        return {"flip": False, "reason": f"{reason}, too near chance to call mirroring safe"}
    return {"flip": drop < max(0.03, 2 * drop_error), "reason": reason}
