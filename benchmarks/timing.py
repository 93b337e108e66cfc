"""Fair timing for the benchmarks, and their tables."""

import re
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


def watch_memory() -> Callable[[], float]:
    """Returns a function that says by how many MB the peak has grown since now. Needs Linux."""

    def megabytes(field: str) -> float:
        status = Path("/proc/self/status").read_text()
        return int(re.findall(rf"{field}:\s*(\d+)", status)[0]) / 976.6

    Path("/proc/self/clear_refs").write_text("5")  # forget the peak so far
    before = megabytes("VmRSS")
    return lambda: megabytes("VmHWM") - before


def line(cells: Sequence[object]) -> str:
    return f"| {' | '.join(map(str, cells))} |"


def markdown(header: Sequence[str], rows: Iterable[Sequence[object]] = ()) -> str:
    return "\n".join([line(header), "|---" * len(header) + "|", *map(line, rows)])


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Each row as soon as it is measured."""
    print(f"\n{markdown(header)}")
    for row in rows:
        print(line(row), flush=True)
