"""What a policy is worth: a child trained from scratch, or a short fine-tune of a shared one."""

import math
from collections.abc import Callable
from copy import deepcopy

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from augkit._data import Split
from augkit.controller import Space
from augkit.evaluation import class_weights, predict, weighted_mean
from augkit.policy import Policy, Step

Fit = Callable[[nn.Module, Policy, int], object]  # trains a model with a policy and a seed


def scratch_reward(
    new_child: Callable[[int], nn.Module], fit: Fit, val: Split, policy: Policy, seed: int
) -> float:
    """The paper's reward: the validation accuracy of a new child trained with the policy."""
    fit(child := new_child(seed), policy, seed)
    logits = predict(child, val.images)
    if logits.isnan().any():
        return math.nan
    return weighted_mean(logits.argmax(1) == val.labels, val.labels)[0]


def fine_tune_reward(shared: nn.Module, fit: Fit, val: Split, policy: Policy, seed: int) -> float:
    """One child has seen every op. A copy trains a little more with the policy, and is scored."""
    fit(child := deepcopy(shared), policy, seed)
    return -calibrated_loss(predict(child, val.images), val.labels)


def calibrated_loss(logits: Tensor, labels: Tensor) -> float:
    """The loss once the logits are scaled as suits them best, with every class counting the same.

    A hard policy makes a child less sure of itself, which raises a plain loss but is no mistake.
    """
    weights, scales = class_weights(labels), (2 ** torch.linspace(-2, 3, 41)).tolist()
    losses = [
        F.cross_entropy(logits.double() * x, labels, reduction="none") @ weights for x in scales
    ]
    return torch.stack(losses).min().item()


def uniform_policy(space: Space) -> Policy:
    """What the shared child trains with: one op for each image, and any op and level as likely."""
    steps = [[Step(op, 1.0, level)] for op in space.ops for level in range(10)]
    return Policy(steps, scale=space.scale, fill=space.fill)
