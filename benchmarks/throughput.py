"""Training speed of the papers' large models, from which docs/results.md estimates their cost.

python benchmarks/throughput.py [cpu|cuda]
"""

import sys
import time

import numpy as np
import torch
from record import write

from augkit import Method
from augkit.preparing import prepare
from augkit.training import finish

MODELS = [("wrn-40-2", 32), ("wrn-28-10", 32), ("wrn-28-10", 64), ("resnet50", 224)]


def images_per_second(model: str, side: int, device: str) -> float:
    """On noise, with the whole machine at work on one training."""
    batch_size, steps = (128, 100) if device == "cuda" else (max(4, 1024 // side), 3)
    images = np.random.default_rng(0).integers(256, size=(640, side, side, 3), dtype=np.uint8)
    how = {"model": model, "size": side, "batch_size": batch_size, "device": device, "flip": True}
    trainer = prepare((images, np.arange(640) % 10), preset="paper", **how)
    job = trainer.job(trainer.model(), Method("cifar10").augment(trainer), steps=2 * steps)
    for _ in range(steps if device == "cuda" else 1):
        done = next(job)
    torch.get_device_module(device).synchronize()
    start = time.perf_counter()
    finish(job)
    return (2 * steps - done) * batch_size / (time.perf_counter() - start)


if __name__ == "__main__":
    device = sys.argv[1] if sys.argv[1:] else "cpu"
    speeds = {f"{m} {side}": round(images_per_second(m, side, device), 2) for m, side in MODELS}
    command = ["python", "benchmarks/throughput.py", device]
    write(f"{'gpu' if device == 'cuda' else 'cpu'}-throughput", command, device, speeds)
    print(speeds)
