"""A method is a policy and a mix, and can train a model with them."""

import json
import runpy
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torchvision.transforms import v2

from augkit._kernels.transform import Augment
from augkit._run.evolution import check_fit, patchmix_training
from augkit._run.foreign import Foreign
from augkit._run.trainer import Trainer
from augkit._util.keys import digest, key_of
from augkit.batches import Batch, Fetch
from augkit.guide import Guide
from augkit.policy import PUBLISHED, AutoAugment, Policy, RandAugment, TrivialAugment
from augkit.seeding import seeded

TRANSFORMS = {"none": Augment, "trivial": TrivialAugment, "rand": RandAugment}
BATCH_MIXES = {"mixup": v2.MixUp, "cutmix": v2.CutMix}
POLICIES, MIXES = (*TRANSFORMS, *PUBLISHED), ("none", *BATCH_MIXES, "patchmix")


@dataclass(frozen=True)
class Method:
    """A policy and a mix, on top of the base augmentation. Each is a name, a file or an object.

    In a policy's place may stand any transform, or a .py file that makes one named `transform`.
    That is then the whole augmentation.
    """

    policy: str | Path | Policy | Callable = "none"
    mix: str | Path | Guide = "none"

    def __post_init__(self) -> None:
        if isinstance(self.policy, str | Path) and str(self.policy).endswith(".py"):
            if not callable(made := runpy.run_path(str(self.policy)).get("transform")):
                raise ValueError(f"{self.policy} has to make a callable named `transform`")
            object.__setattr__(self, "policy", made)
        for field, kind, names in [("policy", Policy, POLICIES), ("mix", Guide, MIXES)]:
            value = getattr(self, field)
            if isinstance(value, kind) or (kind is Policy and callable(value)) or value in names:
                continue
            if not isinstance(value, str | Path) or not Path(value).is_file():
                raise ValueError(f"{field} {value!r} is no file, nor one of {', '.join(names)}")
            object.__setattr__(self, field, kind.load(value))  # type: ignore[attr-defined]

    @cached_property
    def own_key(self) -> str:
        """Taken once, since a transform may change as it runs."""
        return key_of(self.policy)

    def describe(self) -> dict[str, Any]:
        policy = f"own transform {self.own_key}" if callable(self.policy) else self.policy
        return {
            field: value.to_dict() if isinstance(value, Policy | Guide) else value
            for field, value in [("policy", policy), ("mix", self.mix)]
        }

    def names(self) -> dict[str, str]:
        """The policy and the mix, each by its name or by a digest of its file's contents."""
        return {
            field: value if isinstance(value, str) else digest(json.dumps(value, sort_keys=True))
            for field, value in self.describe().items()
        }

    def title(self) -> str:
        policy = self.policy if isinstance(self.policy, str) else "your own"
        return f"policy {policy}, mix {self.mix if isinstance(self.mix, str) else 'your guide'}"

    def check(self, trainer: Trainer) -> None:
        """Refuse, before any training, what would fail on the way."""
        if callable(self.policy):
            self.augment(trainer)
        if isinstance(self.mix, Guide):
            check_fit(trainer, self.mix)
        elif self.mix == "patchmix":
            check_fit(trainer)

    def augment(self, trainer: Trainer) -> Any:
        if isinstance(self.policy, Augment):
            return self.policy
        if callable(self.policy):
            return Foreign(self.policy, trainer.data.train.images[:1][0])
        if isinstance(self.policy, Policy):
            return AutoAugment(self.policy, **trainer.base)
        if self.policy in PUBLISHED:
            policy = replace(Policy.published(str(self.policy)), fill=trainer.fill)
            return AutoAugment(policy, **trainer.base)
        return TRANSFORMS[str(self.policy)](**trainer.base, fill=trainer.fill)

    def trained(self, trainer: Trainer, seed: int, name: str | None = None) -> nn.Module:
        """Train a new model by this method, and return it."""
        model = trainer.model(seed)
        trained: nn.Module = model
        how: dict[str, Any] = {}
        if self.mix in tuple(BATCH_MIXES):
            how = {"mix": BatchMix.of(str(self.mix), trainer)}
        elif self.mix != "none":
            guide = self.mix if isinstance(self.mix, Guide) else None
            trained, how = patchmix_training(trainer, model, seed, guide)
        trainer.fit(trained, self.augment(trainer), seed, name=name, **how)
        return model


@dataclass(frozen=True)
class BatchMix:
    """torchvision's mixup or CutMix, on the same share of each batch that PatchMix gets."""

    mix: v2.MixUp | v2.CutMix
    labels: Tensor
    batch_size: int
    count: int

    @classmethod
    def of(cls, name: str, trainer: Trainer) -> "BatchMix":
        mix, size = BATCH_MIXES[name](num_classes=trainer.data.num_classes), trainer.batch_size
        return cls(mix, trainer.data.train.labels, size, round(trainer.settings.mixed_share * size))

    def __call__(self, fetch: Fetch, indices: Tensor, generator: torch.Generator) -> Batch:
        images = fetch(indices).float()
        labels = F.one_hot(self.labels[indices].to(images.device), self.mix.num_classes).float()
        with seeded(int(torch.randint(2**62, (), generator=generator))):
            for start in range(0, len(images) if self.count else 0, self.batch_size):
                part = slice(start, start + self.count)
                images[part], labels[part] = self.mix(images[part], labels[part])
        return images, labels
