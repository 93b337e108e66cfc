"""The one training loop. It is handed batches and a loss, and knows neither paper."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from augkit.runs import load_state, save_state
from augkit.seeding import seed_for
from augkit.training.batches import Batches
from augkit.training.graphs import Replayed
from augkit.training.jobs import Job

Loss = Callable[..., Tensor]  # (model, *batch) -> a number to minimise
CHECKPOINT_SECONDS = 20.0
PRETRAINED_RATE = 0.01  # pretrained weights move at this share of the rate of new ones


@dataclass(frozen=True)
class Recipe:
    """The paper's optimiser: Nesterov SGD, a cosine from `lr` to 0, gradients clipped at 5."""

    lr: float = 0.1
    weight_decay: float = 5e-4
    precision: str = "auto"
    optimizer: str = "sgd"


def image_loss(model: nn.Module, images: Tensor, labels: Tensor) -> Tensor:
    """Cross-entropy, for class numbers and for mixed labels alike."""
    return F.cross_entropy(model(images), labels)


def number_type(precision: str, device: torch.device) -> torch.dtype:
    """Half precision only where the hardware has it: a T4 merely emulates bfloat16."""
    if precision != "auto":
        return getattr(torch, precision)
    if device.type != "cuda":
        return torch.float32
    native = torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.bfloat16 if native else torch.float16


def optimizer_for(model: nn.Module, recipe: Recipe) -> torch.optim.Optimizer:
    """Each group's rate is a tensor, so that a CUDA graph sees it change. `top` is its highest."""
    weights = [weight for weight in model.parameters() if weight.requires_grad]
    old = {id(weight) for part in model.modules() for weight in getattr(part, "learned_before", ())}
    groups = [
        {"params": chosen, "top": top, "lr": torch.tensor(top, device=weights[0].device)}
        for top, is_old in [(recipe.lr, False), (recipe.lr * PRETRAINED_RATE, True)]
        if (chosen := [weight for weight in weights if (id(weight) in old) == is_old])
    ]
    if recipe.optimizer == "adamw":
        return torch.optim.AdamW(groups, weight_decay=recipe.weight_decay, fused=True)
    sgd = torch.optim.SGD(
        groups, momentum=0.9, weight_decay=recipe.weight_decay, nesterov=True, fused=True
    )
    for weight in weights:  # else a first step that float16 skips leaves garbage here
        sgd.state[weight]["momentum_buffer"] = torch.zeros_like(weight)
    return sgd


class Update:
    """One step of gradient descent. Nothing in it waits for the device."""

    def __init__(self, model: nn.Module, loss: Loss, recipe: Recipe) -> None:
        self.model, self.loss = model, loss
        self.weights = [weight for weight in model.parameters() if weight.requires_grad]
        self.device = self.weights[0].device
        self.dtype = number_type(recipe.precision, self.device)
        self.optimizer = optimizer_for(model, recipe)
        self.scaler = torch.GradScaler(
            self.device.type, 2.0**12, enabled=self.dtype == torch.float16
        )

    def __call__(self, *batch: Tensor) -> Tensor:
        half = self.dtype != torch.float32
        with torch.autocast(self.device.type, self.dtype, enabled=half, cache_enabled=False):
            loss = self.loss(self.model, *batch)
        self.optimizer.zero_grad()
        self.scaler.scale(loss).backward()
        self.scaler.unscale_(self.optimizer)
        nn.utils.clip_grad_norm_(self.weights, 5.0, foreach=True)
        self.scaler.step(self.optimizer)
        self.scaler.update()
        return loss.detach()

    def scale_rates(self, share: float) -> None:
        for group in self.optimizer.param_groups:
            group["lr"].fill_(group["top"] * share)

    def state_dict(self) -> dict[str, Any]:
        return {"model": self.model.state_dict(), "moments": self.optimizer.state_dict()["state"]}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.model.load_state_dict(state["model"])
        self.optimizer.load_state_dict(self.optimizer.state_dict() | {"state": state["moments"]})


def training(
    model: nn.Module,
    batches: Batches,
    recipe: Recipe,
    loss: Loss = image_loss,
    checkpoint: Path | None = None,
) -> Job[Tensor]:
    """Train `model`, yielding the number of steps done after each. Returns every step's loss.

    Run it with `finish(training(...))`, or loop over it to look at the model on the way.
    """
    ours = getattr(model, "ours", False)
    update = Update(model.train(), loss, recipe)
    as_graph = ours and update.device.type == "cuda" and recipe.optimizer == "sgd"
    take_step = Replayed(update) if as_graph else update
    losses, start = torch.zeros(batches.steps, device=update.device), 0
    if checkpoint and (state := load_state(checkpoint)):
        update.load_state_dict(state)
        losses, start = state["losses"].to(update.device), state["step"]
    saved = time.monotonic()
    for step, batch in enumerate(batches.starting_at(start), start):
        if not ours:  # dropout draws from the global generator
            torch.manual_seed(seed_for(batches.seed, "step", step))
        update.scale_rates((1 + math.cos(math.pi * step / batches.steps)) / 2)
        losses[step] = take_step(*(part.to(update.device, non_blocking=True) for part in batch))
        if checkpoint and time.monotonic() - saved > CHECKPOINT_SECONDS:
            save_state(checkpoint, update.state_dict() | {"losses": losses, "step": step + 1})
            saved = time.monotonic()
        yield step + 1
    return losses.cpu()
