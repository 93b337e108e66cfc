"""Many small trainings at once: one to a core on a CPU, one to a stream on a GPU."""

import threading
from collections import deque
from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import contextmanager
from functools import cache
from typing import Any, TypeAlias, TypeVar

import torch

T = TypeVar("T")
# A job pauses after every step, so it can be interleaved with others, watched or stopped.
Job: TypeAlias = Generator[int, None, T]

MAX_LANES = 8  # one Python process cannot keep more busy; beyond this, Ray takes over


def finish(job: Job[T], stop: threading.Event | None = None) -> T:
    """Run a job to its end and return its result."""
    while not (stop and stop.is_set()):
        try:
            next(job)
        except StopIteration as end:
            return end.value
    raise KeyboardInterrupt


@contextmanager
def one_thread() -> Iterator[None]:
    """The number of threads changes floating-point sums, so repeatable work takes one."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)


def side_by_side(jobs: Sequence[Job[T]], device: torch.device, lanes: int) -> list[T]:
    """The jobs' results, in order. On a CPU they are the same for any number of lanes."""
    return on_streams(jobs, lanes) if device.type == "cuda" else on_threads(jobs, lanes)


def on_threads(jobs: Sequence[Job[T]], lanes: int) -> list[T]:
    stop = threading.Event()
    with one_thread(), ThreadPoolExecutor(lanes, initializer=torch.init_num_threads) as pool:
        try:
            futures = [pool.submit(finish, job, stop) for job in jobs]
            for future in as_completed(futures):
                future.result()  # raise the first error now, not after all the other jobs
            return [future.result() for future in futures]
        finally:
            stop.set()  # after an error or Ctrl-C, the others stop at their next step


@cache
def streams(device: int) -> list[torch.cuda.Stream]:
    return [torch.cuda.Stream(device) for _ in range(MAX_LANES)]


def on_streams(jobs: Sequence[Job[T]], lanes: int) -> list[T]:
    """Give each running job one step in turn. The GPU overlaps the work of different streams."""
    results: list[Any] = [None] * len(jobs)
    waiting, free = deque(enumerate(jobs)), streams(torch.cuda.current_device())[:lanes]
    running: deque[tuple[int, Job[T], torch.cuda.Stream]] = deque()
    home = torch.cuda.current_stream()
    torch.cuda.synchronize()
    try:
        while waiting or running:
            while waiting and free:
                running.append((*waiting.popleft(), free.pop()))
            number, job, stream = running.popleft()
            torch.cuda.set_stream(stream)
            try:
                next(job)
                running.append((number, job, stream))
            except StopIteration as end:
                results[number] = end.value
                free.append(stream)
    finally:
        torch.cuda.set_stream(home)
    torch.cuda.synchronize()
    return results
