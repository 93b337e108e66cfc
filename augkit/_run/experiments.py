"""Training methods against each other over seeds."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torchvision.transforms import v2

from augkit._kernels.transform import Augment
from augkit._run.checkpoints import finished, load_state
from augkit._run.evolution import check_fit, patchmix_training
from augkit._run.lanes import run_all
from augkit._run.trainer import Trainer
from augkit._util.keys import digest, key_of
from augkit.batches import Batch, Fetch
from augkit.evaluation import predict
from augkit.guide import Guide
from augkit.policy import PUBLISHED, AutoAugment, Policy, RandAugment, TrivialAugment
from augkit.seeding import seeded

TRANSFORMS = {"none": Augment, "trivial": TrivialAugment, "rand": RandAugment}
BATCH_MIXES = {"mixup": v2.MixUp, "cutmix": v2.CutMix}
POLICIES, MIXES = (*TRANSFORMS, *PUBLISHED), ("none", *BATCH_MIXES, "patchmix")


@dataclass(frozen=True)
class Method:
    """A policy and a mix, on top of the base augmentation. Each is a name, a file or an object."""

    policy: str | Path | Policy = "none"
    mix: str | Path | Guide = "none"

    def __post_init__(self) -> None:
        for field, kind, names in [("policy", Policy, POLICIES), ("mix", Guide, MIXES)]:
            value = getattr(self, field)
            if isinstance(value, kind) or value in names:
                continue
            if not isinstance(value, str | Path) or not Path(value).is_file():
                raise ValueError(f"{field} {value!r} is no file, nor one of {', '.join(names)}")
            object.__setattr__(self, field, kind.load(value))  # type: ignore[attr-defined]

    def describe(self) -> dict[str, Any]:
        return {
            field: value.to_dict() if isinstance(value, Policy | Guide) else value
            for field, value in [("policy", self.policy), ("mix", self.mix)]
        }

    def names(self) -> dict[str, str]:
        """The policy and the mix, each by its name or by a digest of its file's contents."""
        return {
            field: value if isinstance(value, str) else digest(json.dumps(value, sort_keys=True))
            for field, value in self.describe().items()
        }

    def check(self, trainer: Trainer) -> None:
        """Refuse, before any training, what would fail on the way."""
        if isinstance(self.mix, Guide):
            check_fit(trainer, self.mix)
        elif self.mix == "patchmix":
            check_fit(trainer)

    def augment(self, trainer: Trainer) -> Augment:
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


def trial(
    trainer: Trainer, splits: tuple[str, ...], method: Method, seed: int, name: str, weights: bool
) -> dict[str, Any]:
    """Train one method with one seed, and return the model's answers on some splits."""
    model = method.trained(trainer, seed, name)
    outcome: dict[str, Any] = {}
    for split in splits:
        logits = predict(model, getattr(trainer.data, split).images)
        if logits.isnan().any():
            raise ValueError("a training diverged (its outputs are NaN); lower `lr`")
        outcome[split] = logits.argmax(1)
    if weights:
        outcome["weights"] = {key: value.cpu() for key, value in model.state_dict().items()}
    return outcome


def run_trials(
    trainer: Trainer,
    methods: Mapping[str, Method],
    splits: tuple[str, ...],
    keep_weights: bool = False,
    label: str = "training",
) -> dict[str, list[dict]]:
    """Each method's outcome for each seed. All methods share the seeds, so they pair up."""
    first = trainer.settings.seed
    seeds = range(first, first + trainer.settings.seeds)

    def name(method: Method, seed: int) -> str:
        return f"trial-{key_of(method.names(), splits, seed, trainer.steps)}"

    trials = {
        name(method, seed): (method, seed, name(method, seed), keep_weights and seed == first)
        for seed in seeds
        for method in methods.values()
    }
    outcomes = {key: load_state(trainer.path(key)) for key in trials}

    def keep(task: tuple, outcome: dict) -> None:
        outcomes[task[2]] = outcome
        finished(trainer.path(task[2]), outcome)

    missing = [task for key, task in trials.items() if not outcomes[key]]
    run_all(trainer, partial(trial, trainer, splits), missing, label, keep)
    return {
        key: [outcomes[name(method, seed)] for seed in seeds] for key, method in methods.items()
    }


def answers(trials: Mapping[str, list[dict]], split: str) -> dict[str, Tensor]:
    """For each method, a seeds,images table of the classes that its models named."""
    return {name: torch.stack([one[split] for one in found]) for name, found in trials.items()}
