"""What a policy is worth: a child trained from scratch, or a short fine-tune of a shared one."""

import math
from copy import deepcopy

from torch import Tensor, nn
from torch.nn import functional as F

from augkit.autoaugment.controller import Space
from augkit.autoaugment.policy import Policy, Step
from augkit.autoaugment.transform import AutoAugment
from augkit.datasets import Split
from augkit.settings import Settings
from augkit.training import Job, Trainer, predict
from augkit.training.evaluation import weighted_mean

SEEN_IMAGES = 1000  # of the training set, to tell how well a child still knows them


class ScratchReward:
    """The paper's reward: the validation accuracy of a new child trained with the policy."""

    def __init__(self, child: Trainer) -> None:
        self.child, self.val = child, child.data.search_val

    def __call__(self, policy: Policy, seed: int) -> Job[float]:
        model = self.child.model(seed)
        yield from self.child.job(model, AutoAugment(policy, **self.child.base), seed)
        logits = predict(model, self.val.images)
        if logits.isnan().any():
            return float("nan")
        return weighted_mean(logits.argmax(1) == self.val.labels, self.val.labels)[0]


def uniform_policy(space: Space) -> Policy:
    """One op for each image, with every op and level as likely as any other."""
    steps = [[Step(op, 1.0, level)] for op in space.ops for level in range(10)]
    return Policy(steps, scale=space.scale, fill=space.fill)


class FineTuneReward:
    """One child has seen every op. A policy is scored by a few more steps of a copy of it."""

    def __init__(self, child: Trainer, space: Space) -> None:
        self.child, self.val = child, child.data.search_val
        self.seen = child.data.train.sample(SEEN_IMAGES, child.settings.split_seed)
        shared = child.model(child.settings.seed)
        child.train_once("child", shared, AutoAugment(uniform_policy(space), **child.base))
        self.shared = shared.cpu()

    def __call__(self, policy: Policy, seed: int) -> Job[float]:
        s, model = self.child.settings, deepcopy(self.shared).to(self.child.device)
        augment = AutoAugment(policy, **self.child.base)
        steps = yield from self.child.job(model, augment, seed, steps=s.tune_steps, lr=s.tune_lr)
        val_losses = losses_on(model, self.val)
        return tuned_reward(
            balanced_loss=weighted_mean(val_losses, self.val.labels)[0],
            val_loss=val_losses.mean().item(),
            seen_loss=losses_on(model, self.seen).mean().item(),
            train_loss=steps.mean().item(),
            settings=s,
        )


def losses_on(model: nn.Module, split: Split) -> Tensor:
    """Each unaugmented image's loss."""
    return F.cross_entropy(predict(model, split.images), split.labels, reduction="none")


def tuned_reward(
    balanced_loss: float, val_loss: float, seen_loss: float, train_loss: float, settings: Settings
) -> float:
    """A low validation loss, and two hints at what a long run would do, which a few steps hide."""
    tiny = 1e-6  # an easy dataset's losses round to zero
    # A policy that curbs overfitting makes the child treat its own images more like new ones.
    forgotten = min(seen_loss / (val_loss + tiny), 1)
    # Augmented images far easier than new ones would be overfitted; far harder ones, underfitted.
    mismatch = abs(math.log((train_loss + tiny) / (val_loss + tiny)))
    hints = settings.forgetting * forgotten - settings.hardness * mismatch
    return -math.log(balanced_loss + tiny) + hints
