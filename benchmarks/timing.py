"""Fair timing for the benchmarks, and their tables."""

import os
import platform
import statistics
import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import torch


def side_by_side(
    rivals: dict[str, Callable[[], object]],
    rounds: int = 7,
    clock: Callable[[], float] = time.perf_counter,
    device: str = "cpu",
) -> dict[str, float]:
    """Median seconds for each call, after a warm-up. They take turns, so drift hits all alike."""
    seconds: dict[str, list[float]] = {name: [] for name in rivals}
    for _ in range(1 + rounds):
        for name, call in rivals.items():
            start = clock()
            call()
            if device.startswith("cuda"):
                torch.cuda.synchronize(device)
            seconds[name].append(clock() - start)
    return {name: statistics.median(times[1:]) for name, times in seconds.items()}


def hardware(device: str = "cpu") -> str:
    cpuinfo = Path("/proc/cpuinfo")
    lines = cpuinfo.read_text().splitlines() if cpuinfo.exists() else []
    names = [line.partition(":")[2].strip() for line in lines if line.startswith("model name")]
    parts = [torch.cuda.get_device_name(device)] if device.startswith("cuda") else []
    parts += [names[0] if names else platform.machine(), f"{os.cpu_count()} cores"]
    return ", ".join([*parts, f"Python {platform.python_version()}", f"torch {torch.__version__}"])


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """In Markdown, each row as soon as it is measured."""
    print(f"\n| {' | '.join(header)} |\n|{'---|' * len(header)}")
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)
