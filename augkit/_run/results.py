"""What a finished command leaves in its folder."""

import json
import platform
from dataclasses import dataclass
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from typing import Any

import augkit
from augkit._run import wording
from augkit._run.models import Classifier, Factory
from augkit._run.predicting import load_model
from augkit._util.files import read_json
from augkit.guide import Guide
from augkit.policy import Policy
from augkit.searching import Line


@dataclass(frozen=True)
class Result:
    """Reads a run folder: `Result("runs/search").policy`."""

    out: Path

    def __post_init__(self) -> None:
        object.__setattr__(self, "out", Path(self.out))

    @cached_property
    def summary(self) -> dict[str, Any]:
        """All of result.json."""
        return read_json(self.out / "result.json")

    def __getitem__(self, key: str) -> Any:
        return self.summary[key]

    @property
    def policy(self) -> Policy:
        return Policy.load(self.out / "policy.json")

    @property
    def controller_policy(self) -> Policy:
        """The controller's own best, joined, whatever won the race."""
        path = self.out / "controller-policy.json"
        return Policy.load(path) if path.exists() else self.policy

    @property
    def found_policy(self) -> Policy:
        """The search's entry in the race, which the verdict is about."""
        path = self.out / "found-policy.json"
        return Policy.load(path) if path.exists() else self.policy

    @property
    def guide(self) -> Guide:
        return Guide.load(self.out / "guide.json")

    @property
    def verdict(self) -> dict[str, Any] | None:
        return self.summary.get("verdict")

    def model(self, factory: Factory | None = None) -> Classifier:
        """The trained network, in eval mode: uint8 N,C,H,W in, logits out.

        If the run's `model` was a function of your own, pass that again.
        """
        return load_model(self.out, self.summary, factory)

    @cached_property
    def history(self) -> list[Line]:
        return [json.loads(line) for line in (self.out / "history.jsonl").read_bytes().splitlines()]

    def __str__(self) -> str:
        return wording.run_text(self.summary)


def versions() -> dict[str, str]:
    libraries = {name: version(name) for name in ("torch", "torchvision", "numpy", "numba")}
    return {"augkit": augkit.__version__, "python": platform.python_version(), **libraries}
