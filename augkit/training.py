"""The one training loop. It is handed batches and a loss, and knows neither paper."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from augkit.muon import Muon

Loss = Callable[..., Tensor]  # (model, *batch) -> a number to minimise


@dataclass(frozen=True)
class Recipe:
    """How to train. The defaults are for the `fast` net; the papers' optimiser is "sgd"."""

    optimizer: str = "muon"
    lr: float = 0.2
    weight_decay: float = 1e-3
    label_smoothing: float = 0.3
    precision: str = "auto"

    def image_loss(self, model: nn.Module, images: Tensor, labels: Tensor, *_: Tensor) -> Tensor:
        """Cross-entropy, for class numbers and for mixed labels alike."""
        return F.cross_entropy(model(images), labels, label_smoothing=self.label_smoothing)

    def rate(self, progress: float) -> float:
        """The share of `lr` that is left: it falls to 0 in a line, or on the papers' cosine."""
        return 1 - progress if self.optimizer == "muon" else (1 + math.cos(math.pi * progress)) / 2

    def number_type(self, device: torch.device) -> torch.dtype:
        """Half precision only where the hardware has it: a T4 merely emulates bfloat16."""
        if self.precision != "auto":
            return getattr(torch, self.precision)
        if device.type == "cuda":
            native = torch.cuda.is_bf16_supported(including_emulation=False)
            return torch.bfloat16 if native else torch.float16
        native = self.optimizer != "sgd" and torch.cpu.get_capabilities().get("avx512_bf16", False)
        return torch.bfloat16 if native else torch.float32

    def optimizer_for(self, model: nn.Module, dtype: torch.dtype) -> torch.optim.Optimizer:
        """Each group of weights has a `top`, which is the rate that it starts at."""
        weights = [weight for weight in model.parameters() if weight.requires_grad]
        if self.optimizer == "muon":
            convolutions = {"params": [w for w in weights if w.ndim == 4], "top": self.lr}
            others = {"params": [w for w in weights if w.ndim != 4], "top": 2.5 * self.lr}
            others |= {"momentum": 0.85, "weight_decay": self.weight_decay}
            matrix_type = dtype if dtype == torch.bfloat16 else torch.float32
            return Muon([convolutions | {"momentum": 0.6}, others], matrix_type)
        old = {id(w) for part in model.modules() for w in getattr(part, "learned_before", ())}
        groups = [
            {"params": [w for w in weights if id(w) not in old], "top": self.lr},
            {"params": [w for w in weights if id(w) in old], "top": self.lr / 100},  # pretrained
        ]
        if self.optimizer == "adamw":
            return torch.optim.AdamW(groups, weight_decay=self.weight_decay)
        return torch.optim.SGD(groups, momentum=0.9, weight_decay=self.weight_decay, nesterov=True)


def train(
    model: nn.Module,
    batches: Any,
    recipe: Recipe = Recipe(),
    loss: Loss | None = None,
    watch: Callable[[int], None] | None = None,
    resume: Callable[[torch.optim.Optimizer, torch.GradScaler], int] | None = None,
) -> Tensor:
    """Take one step of gradient descent for each of the batches, and return those steps' losses.

    `batches` is a `Batches`, a list or a DataLoader. `watch` is told the number of steps done after
    each. `resume` may load a checkpoint, and says how many steps that had done.
    """
    device = next(model.train().parameters()).device
    dtype = recipe.number_type(device)
    optimizer = recipe.optimizer_for(model, dtype)
    # float16 would round small gradients to 0, so for it the loss is scaled up.
    scaler = torch.GradScaler(device.type, 2.0**12, enabled=dtype == torch.float16)
    done = resume(optimizer, scaler) if resume else 0
    losses = torch.zeros(len(batches), device=device)

    for step, batch in enumerate(batches.starting_at(done) if done else batches, done):
        for group in optimizer.param_groups:
            group["lr"] = group["top"] * recipe.rate(step / len(batches))
        with torch.autocast(device.type, dtype, enabled=dtype != torch.float32):
            value = (loss or recipe.image_loss)(model, *(part.to(device) for part in batch))
        optimizer.zero_grad()
        scaler.scale(value).backward()
        scaler.unscale_(optimizer)
        nn.utils.clip_grad_norm_(model.parameters(), 5.0)
        scaler.step(optimizer)
        scaler.update()
        losses[step] = value.detach()
        if watch:
            watch(step + 1)
    return losses[done:].cpu()
