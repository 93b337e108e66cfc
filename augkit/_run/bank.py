"""The reward for a pretrained net: a policy weights a bank of views, and a head is fitted to it."""

import torch
from torch import Tensor

from augkit._run.checkpoints import remembered
from augkit._run.lanes import progress
from augkit._run.trainer import Trainer
from augkit.controller import Space
from augkit.levels import LEVELS
from augkit.policy import AutoAugment, Policy
from augkit.probe import Views, bank_weights, fit_head
from augkit.rewards import calibrated_loss
from augkit.seeding import generator_for

VIEWS_PER_IMAGE, MOST_VIEWS = 3, 2000


def views_per_step(trainer: Trainer, space: Space) -> int:
    """How many images show each op at each level."""
    count = min(VIEWS_PER_IMAGE * len(trainer.data.train), MOST_VIEWS)
    return max(2, round(count / len(space.ops) / LEVELS))


class Bank:
    def __init__(self, trainer: Trainer, space: Space) -> None:
        s, self.ops, self.probe = trainer.settings, space.ops, trainer.probe()
        train = trainer.data.train.sample(
            max(s.child_images, trainer.data.num_classes), s.split_seed
        )
        self.plain = self.probe.plain_views(train)
        self.val = self.probe.plain_views(trainer.data.search_val)
        self.each, generator = views_per_step(trainer, space), generator_for(s.seed, "bank")
        steps = [(op, 1.0, level) for op in space.ops for level in range(LEVELS)]
        turns = torch.arange(len(steps) * self.each) % len(train)
        owners = torch.randperm(len(train), generator=generator)[turns]

        def features() -> Tensor:
            found, images = [], []
            with progress("bank", len(owners), "view") as bar:
                for step, rows in zip(steps, owners.split(self.each), strict=True):
                    augment = AutoAugment(Policy([[step]], space.scale, space.fill))
                    images.append(augment(train.images[rows], generator=generator))
                    if step[2] == LEVELS - 1:
                        found.append(self.probe.trunk(torch.cat(images)))
                        bar.update(len(found[-1]))
                        images = []
            return torch.cat(found)

        changed = remembered(trainer.path("bank"), features), self.plain.labels[owners], owners
        self.views = Views(*map(torch.cat, zip(self.plain, changed, strict=True)))

    def reward(self, policy: Policy) -> float:
        weights = bank_weights(policy, self.ops).flatten().repeat_interleave(self.each)
        weights = torch.cat([torch.ones(len(self.plain.owners)), weights])
        head = fit_head(self.probe.head, self.views.where(weights > 0), weights[weights > 0])
        return -calibrated_loss(head(self.val.features).detach(), self.val.labels.argmax(1))
