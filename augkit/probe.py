"""A linear head on frozen features. One fit takes a moment, so it can be repeated many times."""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from augkit.levels import LEVELS, WITHOUT_LEVEL, count_levels
from augkit.policy import Policy

PENALTY = 5.0  # on the squared weights, beside a loss that is summed over the images


class Views(NamedTuple):
    """The features of some images, as they are and augmented."""

    features: Tensor
    labels: Tensor  # a share for each class, so that mixed images fit too
    owners: Tensor  # which image each one shows

    def where(self, chosen: Tensor) -> "Views":
        return Views(*(part[chosen] for part in self))


@torch.enable_grad()
def fit_head(head: nn.Linear, views: Views, weights: Tensor | None = None) -> nn.Linear:
    """Logistic regression. Each image counts once, shared among its views by their weights."""
    weights = torch.ones(len(views.owners)) if weights is None else weights
    weights = weights / torch.bincount(views.owners, weights)[views.owners]
    mean = weights @ views.features / weights.sum()
    spread = (weights @ (views.features - mean).square() / weights.sum()).mean().sqrt() + 1e-8
    x = (views.features - mean) / spread
    w, b = (torch.zeros(shape, requires_grad=True) for shape in (head.weight.shape, len(head.bias)))
    optimizer = torch.optim.LBFGS(
        [w, b], max_iter=50, history_size=10, line_search_fn="strong_wolfe"
    )

    def loss() -> Tensor:
        optimizer.zero_grad()
        losses = F.cross_entropy(F.linear(x, w, b), views.labels, reduction="none")
        (value := (weights @ losses + PENALTY * w.square().sum()) / weights.sum()).backward()
        return value

    optimizer.step(loss)
    head.load_state_dict({"weight": w / spread, "bias": b - w @ mean / spread})
    return head


def cross_validate(head: nn.Linear, views: Views, folds: Tensor) -> Tensor:
    """Each image's class, by a head that saw nothing of its fold. The plain views come first."""
    plain, answers = views.features[: len(folds)], torch.zeros_like(folds)
    for fold in folds.unique():
        fit_head(head, views.where(folds[views.owners] != fold))
        answers[folds == fold] = head(plain[folds == fold]).argmax(1)
    return answers


def bank_weights(policy: Policy, ops: tuple[str, ...]) -> Tensor:
    """How much likelier the policy makes each op and level than a bank that holds all alike.

    A bank has few views of each, so nearby levels stand in for each other.
    """
    shares, top = torch.zeros(len(ops), LEVELS), count_levels(policy.scale) - 1
    for op, probability, level in (step for sub in policy.sub_policies for step in sub):
        if op in ops:
            gaps = torch.arange(LEVELS) - level * (LEVELS - 1) / top
            near = (-((gaps / (math.inf if op in WITHOUT_LEVEL else 2)) ** 2)).exp()
            shares[ops.index(op)] += probability / len(policy) * near / near.sum()
    return shares * shares.numel()
