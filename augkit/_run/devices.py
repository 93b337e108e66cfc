"""Which device a run works on, and what a result says of it."""

import os
import platform
import re
from pathlib import Path

import torch
from torch.backends.cpu import get_cpu_capability


def choose_device(name: str) -> torch.device:
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    present = ["cpu"] + [f"cuda:{n}" for n in range(torch.cuda.device_count())]
    if name not in present and f"{name}:0" not in present:
        raise ValueError(f"device {name!r} is not here; there is {', '.join(present)}")
    if name.startswith("cuda:"):
        torch.cuda.set_device(name)
    return torch.device(name)


def hardware(device: torch.device | str = "cpu") -> str:
    if torch.device(device).type == "cuda":
        return torch.cuda.get_device_name(device)
    about = Path("/proc/cpuinfo")  # elsewhere than on Linux, the kind of processor has to do
    names = re.findall(r"model name\s*: (.*)", about.read_text()) if about.exists() else []
    name, vectors = names[0] if names else platform.machine(), get_cpu_capability()
    return f"CPU ({name}, {vectors}, {os.cpu_count()} cores)"  # one name can cover several speeds
