"""What a policy is worth: a child trained from scratch, or a short fine-tune of a shared one."""

import math
from copy import deepcopy

from torch.nn import functional as F

from augkit.autoaugment.controller import Space
from augkit.autoaugment.policy import Policy, Step
from augkit.autoaugment.transform import AutoAugment
from augkit.ops import Augment
from augkit.training import Job, Trainer, predict
from augkit.training.evaluation import weighted_mean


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
        shared = child.model(child.settings.seed)
        child.train_once("child", shared, AutoAugment(uniform_policy(space), **child.base))
        self.shared = shared.cpu()

    def __call__(self, policy: Policy, seed: int) -> Job[float]:
        return self.of_transform(AutoAugment(policy, **self.child.base), seed)

    def of_transform(self, augment: Augment, seed: int) -> Job[float]:
        s, model = self.child.settings, deepcopy(self.shared).to(self.child.device)
        steps = yield from self.child.job(model, augment, seed, steps=s.tune_steps, lr=s.tune_lr)
        logits, labels = predict(model, self.val.images), self.val.labels
        val_losses = F.cross_entropy(logits, labels, reduction="none")
        return tuned_reward(
            balanced_loss=weighted_mean(val_losses, labels)[0],
            val_loss=val_losses.mean().item(),
            train_loss=steps[len(steps) // 2 :].mean().item(),
            hardness=s.hardness,
        )


def tuned_reward(
    balanced_loss: float, val_loss: float, train_loss: float, hardness: float
) -> float:
    """A low validation loss, from a policy that is about as hard to fit as validation images are.

    A few steps show which invariances help, but not what a long run would do. The training loss
    tells: far below the validation loss the run would overfit, and far above it would underfit.
    """

    def log(loss: float) -> float:
        return math.log(loss + 1e-6)

    return -log(balanced_loss) - hardness * abs(log(train_loss) - log(val_loss))
