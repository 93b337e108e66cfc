"""AutoAugment, and the two successors that need no search. All three differ only in their menu."""

from collections.abc import Sequence
from itertools import product

import torch

from augkit.autoaugment.policy import Policy
from augkit.ops import TORCHVISION_OPS, Augment
from augkit.ops.plan import Choice
from augkit.ops.scales import FINE_LEVELS


class AutoAugment(Augment):
    """Each image draws a sub-policy, then a coin and a sign for each of its steps.

    The fill comes from the policy. For the other settings and for the inputs, see `Augment`.
    """

    def __init__(
        self,
        policy: Policy,
        *,
        crop: float = 0.0,
        flip: bool = False,
        cutout: float = 0.0,
        generator: torch.Generator | None = None,
    ) -> None:
        if not isinstance(policy, Policy):
            raise TypeError(
                "AutoAugment needs a Policy, such as Policy.published('cifar10') or "
                f"Policy.load('policy.json'), got {type(policy).__name__}"
            )
        self.policy = policy
        super().__init__(crop=crop, flip=flip, cutout=cutout, fill=policy.fill, generator=generator)

    def sub_policies(self) -> tuple[Sequence[Sequence[Choice]], str]:
        return [
            [Choice(op, probability, range(level, level + 1)) for op, probability, level in sub]
            for sub in self.policy.sub_policies
        ], self.policy.scale

    def extra_repr(self) -> str:
        return f"{len(self.policy)} sub-policies, {super().extra_repr()}"


class TrivialAugment(Augment):
    """torchvision's TrivialAugmentWide: one op at one of 31 levels, both drawn uniformly."""

    def sub_policies(self) -> tuple[Sequence[Sequence[Choice]], str]:
        return [[choice] for choice in _any_op(range(FINE_LEVELS))], "wide"


class RandAugment(Augment):
    """torchvision's RandAugment(2, 9): two ops drawn uniformly, both at level 9 of 31."""

    def sub_policies(self) -> tuple[Sequence[Sequence[Choice]], str]:
        return list(product(_any_op(range(9, 10)), repeat=2)), "rand"


def _any_op(levels: range) -> list[Choice]:
    """Both have Identity in the place of Invert, and an Invert that never fires is just that."""
    return [Choice(op, float(op != "Invert"), levels) for op in TORCHVISION_OPS]
