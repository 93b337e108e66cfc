"""Training speed of the papers' large models, from which docs/results.md estimates their cost.

python benchmarks/throughput.py [cpu|cuda]
"""

import sys
import time

import numpy as np
import torch
from record import write

from augkit import Method
from augkit._run.preparing import prepare

MODELS = [("wrn-40-2", 32), ("wrn-28-10", 32), ("wrn-28-10", 64), ("resnet50", 224)]


def images_per_second(model: str, side: int, device: str) -> float:
    """On noise, with the whole machine at work on one training."""
    batch_size, steps = (128, 100) if device == "cuda" else (max(4, 1024 // side), 3)
    images = np.random.default_rng(0).integers(256, size=(640, side, side, 3), dtype=np.uint8)
    how = {"model": model, "size": side, "batch_size": batch_size, "device": device, "flip": True}
    trainer = prepare((images, np.arange(640) % 10), preset="paper", **how)
    times = []

    def watch(step: int) -> None:
        if step in (steps, 2 * steps):  # the first half warms up
            torch.get_device_module(device).synchronize()
            times.append(time.perf_counter())

    trainer.for_steps(2 * steps).fit(
        trainer.model(), Method("cifar10").augment(trainer), watch=watch
    )
    return steps * batch_size / (times[1] - times[0])


if __name__ == "__main__":
    device = sys.argv[1] if sys.argv[1:] else "cpu"
    speeds = {f"{m} {side}": round(images_per_second(m, side, device), 2) for m, side in MODELS}
    command = ["python", "benchmarks/throughput.py", device]
    write(f"{'gpu' if device == 'cuda' else 'cpu'}-throughput", command, device, speeds)
    print(speeds)
