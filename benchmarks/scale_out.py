"""Scoring on Ray: two workers against one, Ray's overhead, and the driver's ceiling.

python benchmarks/scale_out.py [DATA]
"""

import math
import sys
import time
from functools import partial

from timing import print_table

from augkit import Settings
from augkit._run.cluster import connected
from augkit._run.devices import hardware
from augkit._run.policy_search import controller_of, scorer, space_of
from augkit._run.preparing import prepare
from augkit._run.trainer import Trainer
from augkit.controller import RandomSearch
from augkit.searching import search_policies
from augkit.seeding import one_thread


def scoring_seconds(child: Trainer, count: int = 8) -> float:
    """For each candidate, once the workers have started."""
    space = space_of(child.settings)
    policies = RandomSearch(space).ask(count)
    with connected(child.settings), one_thread():
        score = scorer(child, space)
        score(policies[:4], 0)
        start = time.perf_counter()
        score(policies, 0)
        return (time.perf_counter() - start) / count


def ceiling(child: Trainer) -> float:
    """Candidates a second when scoring is free: the paper's PPO, the loop and Ray's dispatch."""
    space = space_of(Settings.of("paper"))
    with connected(child.settings):
        score = scorer(child, space, own=len)
        search = partial(search_policies, controller_of(space, Settings.of("paper")), score)
        search(100, 100)
        start = time.perf_counter()
        return len(search(500, 100)) / (time.perf_counter() - start)


def paper_hours(gpus: int, round_size: int, ceiling: float) -> str:
    """The paper's 15,000 children at its own 5,000 GPU hours. A round waits for its last child."""
    sizes = [min(round_size, 15_000 - done) for done in range(0, 15_000, round_size)]
    turns = sum(math.ceil(size / gpus) for size in sizes)
    return f"{turns * 5000 / 15_000 + 15_000 / ceiling / 3600:,.0f} hours"


def main(data: str = "fashion-sample") -> None:
    child = prepare(data, device="cpu", flip=True, child_epochs=1).for_child()
    alone, one, two = (scoring_seconds(child.changed(workers=n)) for n in (0, 1, 2))
    most = ceiling(child.changed(workers=2))
    rows = [
        ["A score on one core, without Ray", f"{alone:.2f} s"],
        ["Overhead of one Ray worker", f"{one / alone - 1:+.1%}"],
        ["Two workers against one", f"{one / two:.2f}×"],
        ["The driver's ceiling", f"{most:.0f} candidates/s"],
    ]
    print(hardware())
    print_table(["Case", "Measured"], rows)
    estimates = [[n, paper_hours(n, 100, most), paper_hours(n, 512, most)] for n in (8, 64, 512)]
    print_table(["GPUs", "Estimate at the preset's round_size of 100", "At 512"], estimates)


if __name__ == "__main__":
    main(*sys.argv[1:])
