"""What a finished command leaves in its folder."""

import json
import platform
from dataclasses import dataclass
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from typing import Any

import augkit
from augkit._run.wording import accuracy_text, race_text, verdict_text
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
    def guide(self) -> Guide:
        return Guide.load(self.out / "guide.json")

    @property
    def verdict(self) -> dict[str, Any] | None:
        return self.summary.get("verdict")

    @cached_property
    def history(self) -> list[Line]:
        return [json.loads(line) for line in (self.out / "history.jsonl").read_bytes().splitlines()]

    def __str__(self) -> str:
        if self["command"] not in ("search", "evolve"):
            return accuracy_text(self.summary)
        race = [race_text(self["race"])] if self.summary.get("race") else []
        verdict = verdict_text(self.verdict) if self.verdict else "This run gives no verdict."
        return "\n".join([*race, verdict])


def versions() -> dict[str, str]:
    libraries = {name: version(name) for name in ("torch", "torchvision", "numpy", "numba")}
    return {"augkit": augkit.__version__, "python": platform.python_version(), **libraries}
