"""Seeds that depend on what a draw is for, never on which thread got there first."""

import hashlib
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import torch

_GLOBAL_GENERATOR = threading.RLock()


def seed_for(*purpose: int | str) -> int:
    """An independent seed for each purpose, such as `seed_for(seed, "epoch", 3)`."""
    return int.from_bytes(hashlib.blake2b(repr(purpose).encode(), digest_size=7).digest())


def generator_for(*purpose: int | str) -> torch.Generator:
    return torch.Generator().manual_seed(seed_for(*purpose))


@contextmanager
def seeded(*purpose: int | str) -> Iterator[None]:
    """Lend torch's global generator, seeded, to library code that takes no generator."""
    with _GLOBAL_GENERATOR, torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed_for(*purpose))
        yield


@contextmanager
def one_thread() -> Iterator[None]:
    """The number of threads changes floating-point sums, so repeatable work takes one."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)
