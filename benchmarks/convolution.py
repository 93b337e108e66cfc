"""A training step in float32 on one core, with Winograd's convolution and with torch's own.

python benchmarks/convolution.py
"""

import time
from statistics import median
from unittest.mock import patch

import numpy as np
from timing import print_table

from augkit._kernels import winograd
from augkit._run.devices import hardware
from augkit._run.preparing import prepare
from augkit._run.trainer import Trainer
from augkit.seeding import one_thread

# The net, the side and the batch size
CASES = [("fast-small", 32, 32), ("fast", 32, 64), ("fast", 32, 128), ("fast", 32, 1280)]
CASES += [("fast", 96, 32), ("fast-large", 32, 128)]


def step_time(trainer: Trainer) -> float:
    times: list[float] = []
    trainer.for_steps(4).fit(trainer.model(), watch=lambda _: times.append(time.perf_counter()))
    return median(np.diff(times))


def row(model: str, side: int, batch_size: int) -> list[str]:
    images = np.random.default_rng(0).integers(256, size=(2000, side, side, 3), dtype=np.uint8)
    how = {"model": model, "size": side, "precision": "float32", "device": "cpu", "flip": True}
    trainer, turns = prepare((images, np.arange(2000) % 10), **how), []
    with patch.object(Trainer, "batch_size", batch_size):
        for _ in range(5):
            with patch.object(winograd, "gains", lambda *_: False):
                plain = step_time(trainer)
            turns.append((step_time(trainer), plain))
    ours, plain = np.median(turns, 0)
    case = f"`{model}`, {batch_size:,} images of {side} px"
    return [case, f"{1000 * ours:,.0f} ms", f"{plain / ours:.2f}×"]


if __name__ == "__main__":
    print(hardware())
    with one_thread():
        print_table(["A step of", "Time", "Times as fast"], (row(*case) for case in CASES))
