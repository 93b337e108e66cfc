"""What a policy is worth: a child trained from scratch, or a short fine-tune of a shared one."""

import math
from copy import deepcopy

from torch import nn
from torch.nn import functional as F

from augkit.autoaugment.controller import Space
from augkit.autoaugment.policy import Policy, Step
from augkit.autoaugment.transform import AutoAugment
from augkit.datasets import Split
from augkit.settings import Settings
from augkit.training import Job, Trainer, predict
from augkit.training.evaluation import weighted_mean
from augkit.training.jobs import one_thread

SEEN_IMAGES = 1000  # of the training set, to tell how well a child still knows them
TOLERANCE = 0.3  # a smaller gap between the logs of two losses costs next to nothing
TINY = 1e-6  # an easy dataset's losses round to zero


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
        with one_thread():  # as in every job, so that the number of cores changes no digit
            self.ratio_before = self.losses(shared)[1]
        self.shared = shared.cpu()

    def __call__(self, policy: Policy, seed: int) -> Job[float]:
        s, model = self.child.settings, deepcopy(self.shared).to(self.child.device)
        augment = AutoAugment(policy, **self.child.base)
        steps = yield from self.child.job(model, augment, seed, steps=s.tune_steps, lr=s.tune_lr)
        val_loss, ratio = self.losses(model)
        # A policy that curbs overfitting makes the child treat its own images more like new ones.
        # One op on every image does so too, but a long run would learn those by heart in turn.
        forgotten = (ratio - self.ratio_before) * variety(policy)
        return tuned_reward(val_loss, steps.mean().item() + TINY, forgotten, s)

    def losses(self, model: nn.Module) -> tuple[float, float]:
        """The validation loss, and the loss on training images as a share of it."""
        val, seen = mean_loss(model, self.val), mean_loss(model, self.seen)
        return val, min(seen / val, 1)


def mean_loss(model: nn.Module, split: Split) -> float:
    """The loss on unaugmented images, with every class counting the same."""
    losses = F.cross_entropy(predict(model, split.images), split.labels, reduction="none")
    return weighted_mean(losses, split.labels)[0] + TINY


def variety(policy: Policy) -> float:
    """The share of images that the policy's commonest op leaves alone."""
    return 1 - max(policy.op_usage().values(), default=0)


def tuned_reward(val_loss: float, train_loss: float, forgotten: float, settings: Settings) -> float:
    """A low validation loss, and two hints at what a long run would do, which a few steps hide."""
    # Augmented images far easier than new ones would be overfitted; far harder ones, underfitted.
    mismatch = math.hypot(math.log(train_loss) - math.log(val_loss), TOLERANCE) - TOLERANCE
    return -math.log(val_loss) + settings.forgetting * forgotten - settings.hardness * mismatch
