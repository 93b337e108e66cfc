"""Fair timing for the benchmarks, and their tables."""

import statistics
import time
from collections.abc import Callable, Iterable, Sequence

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


def line(cells: Sequence[object]) -> str:
    return f"| {' | '.join(map(str, cells))} |"


def markdown(header: Sequence[str], rows: Iterable[Sequence[object]] = ()) -> str:
    return "\n".join([line(header), "|---" * len(header) + "|", *map(line, rows)])


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Each row as soon as it is measured."""
    print(f"\n{markdown(header)}")
    for row in rows:
        print(line(row), flush=True)
