"""Data and settings, turned into the plain arguments that `training.train` takes."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from augkit._data import Dataset, Split
from augkit._kernels.transform import Augment
from augkit._run.checkpoints import Checkpoint
from augkit._run.devices import choose_device
from augkit._run.frozen import Probe, trunk_of
from augkit._run.lanes import STEP_DONE
from augkit._run.models import Factory, build_model
from augkit._run.presets import MIXING_TIMES
from augkit._run.settings import Settings
from augkit.batches import Batches, Mix
from augkit.nets import NETS
from augkit.probe import fit_head
from augkit.seeding import seed_for
from augkit.training import Loss, Recipe, train


@dataclass(frozen=True, eq=False)
class Trainer:
    """What the trainings of one run have in common."""

    data: Dataset
    settings: Settings
    factory: Factory | None = None  # the user's own model, in place of `settings.model`
    state: Path | None = field(default=None, compare=False)  # the folder for checkpoints
    source: Any = field(default=None, compare=False)  # what `data` was loaded from
    open_to_pretrained: bool = False  # photos under model="auto", before the choice

    @cached_property
    def device(self) -> torch.device:
        return choose_device(self.settings.device)

    @cached_property
    def on_device(self) -> Split:
        split = self.data.train
        return (
            split
            if split.streamed or self.frozen
            else Split(split.images.to(self.device), split.labels)
        )

    @cached_property
    def fill(self) -> int:
        """What uncovered corners get: the typical border value, so black stays black."""
        images = self.data.train.images[:: 1 + len(self.data.train) // 1000]
        edges = [images[..., [0, -1], :].flatten(), images[..., [0, -1]].flatten()]
        return int(torch.cat(edges).median())

    @property
    def base(self) -> dict[str, Any]:
        """The base augmentation, as keywords for any of our transforms."""
        return self.settings.model_dump(include={"crop", "flip", "cutout"})

    @property
    def recipe(self) -> Recipe:
        return Recipe(**self.settings.model_dump(include=set(Recipe.__annotations__)))

    @property
    def batch_size(self) -> int:
        return self.settings.schedule(len(self.data.train))[0]

    @property
    def steps(self) -> int:
        return self.settings.schedule(len(self.data.train))[1]

    @property
    def ours(self) -> bool:
        """Our nets draw no random numbers, so they can train side by side."""
        return not self.factory and self.settings.model in NETS

    @property
    def frozen(self) -> bool:
        return self.settings.pretrained and self.settings.learns == "head"

    def probe(self) -> Probe:
        trunk = trunk_of(self.settings.model, self.device, self.recipe.number_type(self.device))
        return Probe(trunk, self.data.num_classes)

    def model(self, seed: int = 0) -> Any:
        if self.frozen:
            return self.probe()
        s = self.settings
        model = build_model(self.factory or s.model, self.data, seed, s.pretrained)
        if s.learns == "last":
            for weights in model.learned_before[: 3 * len(model.learned_before) // 4]:
                weights.requires_grad_(False)
        return model.to(self.device)

    def batches(self, augment: Augment | None, seed: int = 0, mix: Mix | None = None) -> Batches:
        augment = augment or Augment(**self.base, fill=self.fill)
        return Batches(self.on_device, augment, self.steps, self.batch_size, seed, mix)

    def fit(
        self,
        model: nn.Module,
        augment: Augment | None = None,
        seed: int = 0,
        *,
        mix: Mix | None = None,
        loss: Loss | None = None,
        name: str | None = None,
        watch: Callable[[int], None] = lambda step: None,
    ) -> Tensor:
        """Train `model`. With a `name` it saves checkpoints, and resumes from them."""
        batches = self.batches(augment, seed, mix)
        if isinstance(model, Probe):
            fit_head(model.head, model.views(batches))
            return torch.zeros(0)
        checkpoint = Checkpoint(self.path(name and f"{name}-running"), model)

        def before(step: int) -> int:
            if not self.ours:  # so that dropout draws alike after a break
                torch.manual_seed(seed_for(seed, "step", step))
            return step

        def after(step: int) -> None:
            checkpoint.save_if_due(step)
            watch(step)
            STEP_DONE.get()()
            before(step)

        return train(
            model, batches, self.recipe, loss, after, lambda *x: before(checkpoint.resume(*x))
        )

    def path(self, name: str | None) -> Path | None:
        return self.state / f"{name}.pt" if self.state and name else None

    def changed(self, **changes: Any) -> "Trainer":
        return replace(self, settings=self.settings.replace(**changes))

    def pooled(self) -> "Trainer":
        return replace(self, data=self.data.pooled)

    def for_steps(self, steps: int, **changes: Any) -> "Trainer":
        """The same training, with its whole schedule fitted into this many steps."""
        return self.changed(epochs=steps, max_steps=steps, **changes)

    def for_mixing(self) -> "Trainer":
        """A `fast` net's own schedule gets longer. One that was asked for stays."""
        s = self.settings
        if s.epochs or s.optimizer != "muon":
            return self
        epochs = round(MIXING_TIMES * self.steps * self.batch_size / len(self.data.train))
        return self.changed(epochs=max(1, epochs), max_steps=s.max_steps)

    def for_child(self, all_images: bool = False) -> "Trainer":
        """The smaller job that a search trains. It does not hold the test images at all."""
        s, data = self.settings, self.data
        images = data.train if all_images else data.train.sample(s.child_images, s.split_seed)
        needed = (len(images) + len(data.val)) * math.prod(images.shape_within(s.child_size)) / 1e9
        if images.streamed and needed > s.memory_gb:
            raise ValueError(
                f"the search's child keeps its images in memory, and they need {needed:.3g} GB: "
                "raise memory_gb, or lower child_size, max_train or max_held_out"
            )
        images, val = images.resized(s.child_size), data.val.resized(s.child_size)
        data = replace(data, train=images, val=val, test=val[torch.arange(0)])
        return Trainer(data, s.for_child(), state=self.state)

    def __reduce__(self) -> tuple:
        """A Ray worker has its own device, and keeps no checkpoints in this one's folder."""
        return Trainer, (self.data, self.settings, self.factory)
