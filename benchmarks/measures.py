"""What the papers' claims ask of a trained model. Each figure is a hit or a miss for each image."""

from copy import deepcopy

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torchvision.transforms.v2.functional import gaussian_blur

from augkit import Augment, Guide
from augkit._data import Split
from augkit._run.trainer import Trainer
from augkit.evaluation import predict
from augkit.patchmix import mix_cells
from augkit.seeding import generator_for, seeded

Hits = dict[str, Tensor]


def hits(model: nn.Module, split: Split) -> Tensor:
    return predict(model, split.images).argmax(1) == split.labels


def mask_leak(model: nn.Module, val: Split, guide: Guide) -> Hits:
    """Whether a model names a guide's pair when other classes' images wear that pair's mask."""
    rng, named = np.random.default_rng(0), []
    for pair, mask in zip(*guide.arrays, strict=True):
        first, second = rng.choice(np.flatnonzero(~np.isin(val.labels, pair)), (2, 200))
        mixed = mix_cells(val.images, first, second, np.repeat(mask[None], len(first), 0))
        named.append(np.isin(predict(model, mixed).argmax(1), pair))
    return {"named": torch.from_numpy(np.concatenate(named))}


def linear_probe(model: nn.Module, target: Trainer) -> Tensor:
    """Logistic regression on frozen, standardised features; validation chooses its penalty."""
    (model := deepcopy(model)).net[-1], splits = nn.Identity(), target.data.splits
    x = {name: predict(model, split.images) for name, split in splits.items()}
    mean, std = x["train"].mean(0), x["train"].std(0) + 1e-6
    x = {name: F.pad((features - mean) / std, (0, 1), value=1) for name, features in x.items()}

    def fitted(penalty: float) -> list[Tensor]:
        w = torch.zeros(x["train"].shape[1], target.data.num_classes, requires_grad=True)
        optimizer = torch.optim.LBFGS([w], max_iter=60, line_search_fn="strong_wolfe")

        def loss() -> Tensor:
            optimizer.zero_grad()
            value = F.cross_entropy(x["train"] @ w, splits["train"].labels)
            (value := value + penalty * w.square().sum()).backward()
            return value

        optimizer.step(loss)
        return [(x[name] @ w).argmax(1) == splits[name].labels for name in ("val", "test")]

    return max(map(fitted, (1e-3, 1e-2, 1e-1)), key=lambda both: both[0].sum())[1]


def features(model: nn.Module, target: Trainer, seed: int) -> Hits:
    """The model's features on another dataset: frozen, and then fine-tuned."""
    tuned = deepcopy(model)
    with seeded(seed, "new head"):
        head = nn.Linear(tuned.net[-1].in_features, target.data.num_classes)
    tuned.net[-1] = head.to(target.device)
    target.fit(tuned, seed=seed)
    return {"probe": linear_probe(model, target), "fine-tune": hits(tuned, target.data.test)}


def loss_slopes(model: nn.Module, split: Split, device: torch.device) -> Tensor:
    """FGSM's direction: for each pixel, the sign of the loss's gradient."""
    slopes = []
    for images, labels in zip(split.images.split(500), split.labels.split(500), strict=True):
        pixels = images.to(device).float().requires_grad_()
        loss = F.cross_entropy(model.eval()(pixels), labels.to(device), reduction="sum")
        slopes.append(torch.autograd.grad(loss, pixels)[0].sign().cpu())
    return torch.cat(slopes)


def robustness(model: nn.Module, trainer: Trainer) -> Hits:
    """On damaged test images. Every model meets the same noise and the same boxes."""
    test, generator = trainer.data.test, generator_for("damage")
    slopes = loss_slopes(model, test, trainer.device)
    noise = torch.randn(test.images.shape, generator=generator)
    damaged = {f"fgsm-{step}": test.images + step * slopes for step in (1, 4)}
    damaged |= {"noise": test.images + 16 * noise, "blur": gaussian_blur(test.images, 5, 0.8)}
    damaged["occlusion"] = Augment(cutout=0.5, fill=trainer.fill)(test.images, generator=generator)
    return {
        name: hits(model, Split(images.float().round().clamp(0, 255).byte(), test.labels))
        for name, images in damaged.items()
    }
