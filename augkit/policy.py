"""A policy, which is what a search finds, and the transform that applies one."""

import math
import reprlib
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import product
from numbers import Integral
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torchvision import transforms

from augkit._kernels.transform import Augment
from augkit._util import checks, export, files
from augkit._util.tables import Table
from augkit.levels import WITHOUT_LEVEL, count_levels, policy_scale
from augkit.ops import TORCHVISION_OPS, op_name

FORMAT = 1
PUBLISHED = ("cifar10", "svhn", "imagenet")
MAX_SUB_POLICIES = 100_000
MAX_STEPS = 64
BASE_FIELDS = ("size", "crop", "flip", "cutout")


class Step(NamedTuple):
    op: str
    probability: float
    level: int

    def __str__(self) -> str:
        level = "" if self.op in WITHOUT_LEVEL else f" level={self.level}"
        return f"{self.op} p={self.probability:g}{level}"


@dataclass(frozen=True, init=False)
class Policy:
    """Sub-policies, each a few steps in order. Every image picks one sub-policy.

    `scale` says what a level means, and `fill` is the grey of uncovered pixels. `size` (H, W),
    `crop`, `flip` and `cutout` record the base augmentation that the policy was judged with.
    """

    sub_policies: tuple[tuple[Step, ...], ...]
    scale: str
    fill: int
    size: tuple[int, int] | None
    crop: float
    flip: bool
    cutout: float

    def __init__(
        self,
        sub_policies: Sequence[Sequence[tuple[str, float, int]]],
        scale: str = "torchvision",
        fill: int = 128,
        size: Sequence[int] | None = None,
        crop: float = 0.0,
        flip: bool = False,
        cutout: float = 0.0,
    ) -> None:
        subs = checks.items("sub_policies", sub_policies, MAX_SUB_POLICIES)
        levels = count_levels(policy_scale(scale))
        vars(self).update(  # the way in to a frozen dataclass
            sub_policies=tuple(_sub_policy(sub, n, levels) for n, sub in enumerate(subs, 1)),
            scale=scale,
            fill=checks.whole("fill", fill, 0, 255),
            size=None if size is None else checks.size(size),
            crop=checks.share("crop", crop),
            flip=checks.flag("flip", flip),
            cutout=checks.share("cutout", cutout),
        )

    @classmethod
    def published(cls, name: str) -> "Policy":
        """One of the paper's three policies of 25 sub-policies, from torchvision's tables."""
        if not isinstance(name, str) or name.lower() not in PUBLISHED:
            raise ValueError(f"no published policy {name!r}; there are {', '.join(PUBLISHED)}")
        return cls(transforms.AutoAugment(transforms.AutoAugmentPolicy(name.lower())).policies)

    @classmethod
    def trivial(cls) -> "Policy":
        """torchvision's TrivialAugmentWide: one op at one of 31 levels, both drawn uniformly."""
        return cls([[step] for level in range(31) for step in _any_op(level)], "wide")

    @classmethod
    def rand(cls) -> "Policy":
        """torchvision's RandAugment(2, 9): two ops drawn uniformly, both at level 9 of 31."""
        return cls(list(product(_any_op(9), repeat=2)), "rand")

    @classmethod
    def join(cls, policies: Iterable["Policy"]) -> "Policy":
        """All their sub-policies, in order. The base augmentation stays only if they share it."""
        policies = list(policies)
        if not policies or not all(isinstance(policy, Policy) for policy in policies):
            raise ValueError(f"join needs one Policy or more, got {reprlib.repr(policies)}")
        for field in ("scale", "fill"):
            if len(values := {getattr(policy, field) for policy in policies}) > 1:
                raise ValueError(f"cannot join policies that differ in {field}: {sorted(values)}")
        first = policies[0]
        base = first._base() if all(p._base() == first._base() for p in policies) else {}
        subs = [sub for policy in policies for sub in policy.sub_policies]
        return cls(subs, first.scale, first.fill, **base)

    def __add__(self, other: "Policy") -> "Policy":
        return self.join([self, other]) if isinstance(other, Policy) else NotImplemented

    def __len__(self) -> int:
        return len(self.sub_policies)

    def op_usage(self) -> dict[str, float]:
        """For each op in the policy, the expected share of images it reaches; highest first."""
        usage: dict[str, float] = defaultdict(float)
        for sub in self.sub_policies:
            for op in dict.fromkeys(step.op for step in sub):
                missed = math.prod(1 - step.probability for step in sub if step.op == op)
                usage[op] += (1 - missed) / len(self)
        return dict(sorted(usage.items(), key=lambda item: -item[1]))

    def to_dict(self) -> dict[str, Any]:
        base = {name: value for name, value in self._base().items() if value}
        if self.size:
            base["size"] = list(self.size)
        subs = [[step._asdict() for step in sub] for sub in self.sub_policies]
        header = {"format": FORMAT, "scale": self.scale, "fill": self.fill}
        return {**header, **base, "sub_policies": subs}

    @classmethod
    def from_dict(cls, data: Any) -> "Policy":
        if not isinstance(data, dict):
            raise ValueError(f"a policy must be a JSON object, got {reprlib.repr(data)}")
        (version,) = checks.keys(data, "format")
        if isinstance(version, bool) or version != FORMAT:
            raise ValueError(f"format is {reprlib.repr(version)}; this augkit reads {FORMAT}")
        base = {name: data[name] for name in BASE_FIELDS if name in data}
        return cls(*checks.keys(data, "sub_policies", "scale", "fill"), **base)

    def save(self, path: str | Path) -> None:
        files.write_json(path, self.to_dict())

    @classmethod
    def load(cls, path: str | Path) -> "Policy":
        data = files.read_json(path)
        try:
            return cls.from_dict(data)
        except ValueError as error:
            raise ValueError(f"{path} is not a valid policy: {error}") from None

    def to_torchvision(self, size: int | Sequence[int] | None = None) -> Any:
        """The policy and its base augmentation in torchvision's own classes, at any `size`."""
        names: dict[str, Any] = {}
        exec(self.to_snippet(size), names)  # it holds only checked names and numbers
        return names["transform"]

    def to_snippet(self, size: int | Sequence[int] | None = None) -> str:
        """Python source that builds the same `transform`, and needs no augkit."""
        sides = (size, size) if isinstance(size, Integral) else size
        return export.to_snippet(self if sides is None else replace(self, size=sides))  # type: ignore[arg-type]

    def __str__(self) -> str:
        return repr(self._table())

    def _repr_html_(self) -> str:
        return self._table()._repr_html_()

    def _table(self) -> Table:
        depth = max(map(len, self.sub_policies))
        rows = [[n, *sub, *[""] * (depth - len(sub))] for n, sub in enumerate(self.sub_policies, 1)]
        count = f"{len(self)} sub-{'policy' if len(self) == 1 else 'policies'}"
        base = "".join(f", {name} {value}" for name, value in self._base().items() if value)
        caption = f"{count}, scale {self.scale}, fill {self.fill}{base}"
        return Table(["#", *(f"Op {i + 1}" for i in range(depth))], rows, caption)

    def _base(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in BASE_FIELDS}


def _sub_policy(steps: Any, number: int, levels: int) -> tuple[Step, ...]:
    checked = []
    for position, step in enumerate(checks.items(f"sub-policy {number}", steps, MAX_STEPS), 1):
        try:
            checked.append(_step(step, levels))
        except ValueError as error:
            raise ValueError(f"sub-policy {number}, step {position}: {error}") from None
    return tuple(checked)


def _step(step: Any, levels: int) -> Step:
    if isinstance(step, dict):
        step = checks.keys(step, *Step._fields)
    if not isinstance(step, list | tuple) or len(step) != 3:
        raise ValueError(f"expected an op, a probability and a level, got {reprlib.repr(step)}")
    op, probability, level = op_name(step[0]), checks.share("probability", step[1]), step[2]
    if level is None and op in WITHOUT_LEVEL:  # as in torchvision's tables
        level = 0
    return Step(op, probability, checks.whole("level", level, 0, levels - 1))


def _any_op(level: int) -> list[Step]:
    """Both rivals have Identity in the place of Invert. An Invert that never fires is just that."""
    return [Step(op, float(op != "Invert"), level) for op in TORCHVISION_OPS]


class AutoAugment(Augment):
    """Each image draws a sub-policy, then a coin and a sign for each of its steps.

    `crop`, `flip` and `cutout` are the policy's own, unless they are given. See `Augment`.
    """

    def __init__(
        self,
        policy: Policy,
        *,
        crop: float | None = None,
        flip: bool | None = None,
        cutout: float | None = None,
        generator: torch.Generator | None = None,
    ) -> None:
        if not isinstance(policy, Policy):
            raise TypeError(
                "AutoAugment needs a Policy, such as Policy.published('cifar10') or "
                f"Policy.load('policy.json'), got {type(policy).__name__}"
            )
        self.policy, given = policy, {"crop": crop, "flip": flip, "cutout": cutout}
        base: Any = {key: getattr(policy, key) if x is None else x for key, x in given.items()}
        super().__init__(**base, fill=policy.fill, generator=generator)

    def extra_repr(self) -> str:
        return f"{len(self.policy)} sub-policies, {super().extra_repr()}"


class TrivialAugment(Augment):
    """Applies `Policy.trivial()`, which needs no search."""

    policy = Policy.trivial()


class RandAugment(Augment):
    """Applies `Policy.rand()`, which needs no search."""

    policy = Policy.rand()
