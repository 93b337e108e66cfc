"""What a trained model says about held-out images."""

import torch
from torch import Tensor, nn

from augkit._data import Split

EVALUATION_PIXELS = {"cpu": 256 * 32 * 32, "cuda": 2048 * 32 * 32}  # a CPU wants its cache


def evaluation_batch(model: nn.Module, images: Tensor) -> int:
    """How many such images to put through a model at once."""
    if own := getattr(model, "images_at_once", None):
        return own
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
