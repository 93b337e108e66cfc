"""What a finished command leaves in its folder."""

import json
import os
import platform
import re
from dataclasses import dataclass
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from typing import Any

import torch
from torch.backends.cpu import get_cpu_capability

import augkit
from augkit.autoaugment.policy import Policy
from augkit.files import read_json
from augkit.patchmix.guide import Guide
from augkit.searching import Line
from augkit.verdicts import format_interval, verdict_text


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
    def guide(self) -> Guide:
        return Guide.load(self.out / "guide.json")

    @property
    def verdict(self) -> dict[str, Any] | None:
        return self.summary.get("verdict")

    @cached_property
    def history(self) -> list[Line]:
        return [json.loads(line) for line in (self.out / "history.jsonl").read_bytes().splitlines()]

    def __str__(self) -> str:
        if self["command"] in ("search", "evolve"):
            return verdict_text(self.verdict) if self.verdict else "This run gives no verdict."
        sizes, seeds = self["images"], len(self["seeds"])
        lines = [
            f"Accuracy in %, {seeds} seed{'s' * (seeds > 1)}, 95 % interval over seeds; "
            f"{sizes['train']:,} training and {sizes['test']:,} test images; {self['device']}"
        ]
        methods = self.summary.get("methods", {"trained": self.summary})
        width = max(map(len, methods))
        for name, method in methods.items():
            val, test = (format_interval(method[f"{split}_accuracy"]) for split in ("val", "test"))
            lines.append(f"  {name:{width}}   validation {val:12} test {test}")
        return "\n".join(lines)


def hardware(device: torch.device | str = "cpu") -> str:
    if torch.device(device).type == "cuda":
        return torch.cuda.get_device_name(device)
    about = Path("/proc/cpuinfo")  # elsewhere than on Linux, the kind of processor has to do
    names = re.findall(r"model name\s*: (.*)", about.read_text()) if about.exists() else []
    name, vectors = names[0] if names else platform.machine(), get_cpu_capability()
    return f"CPU ({name}, {vectors}, {os.cpu_count()} cores)"  # one name can cover several speeds


def versions() -> dict[str, str]:
    libraries = {name: version(name) for name in ("torch", "torchvision", "numpy", "numba")}
    return {"augkit": augkit.__version__, "python": platform.python_version(), **libraries}
