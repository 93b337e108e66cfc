"""PatchMix's speed: mixing against CutMix, the GA against scoring afresh, memory at 1,000 classes.

python benchmarks/patchmix.py [DATA] [--device cuda] [--parts mix ga memory]
"""

import argparse
import time
from functools import partial

import numpy as np
import torch
from timing import print_table, side_by_side, watch_memory
from torchvision.transforms import v2

from augkit import PatchMix, Settings
from augkit._run.devices import hardware
from augkit._run.evolution import breeder_of, fitness_of, train_f_t, unsearched_guide
from augkit._run.preparing import prepare
from augkit.genetic import evolve_guide
from augkit.seeding import one_thread

SHAPES = [(128, 3, 32, 32), (1280, 3, 32, 32), (128, 3, 224, 224), (128, 1, 28, 44), (1, 3, 32, 32)]


@one_thread()
def mixing_row(shape: tuple[int, ...], dtype: torch.dtype, device: str) -> list[str]:
    images = torch.randint(256, shape, device=device).to(dtype)
    labels = torch.randint(10, shape[:1], device=device)
    guide = unsearched_guide(list("0123456789"), Settings.of())
    mixes = {"CutMix": v2.CutMix(num_classes=10), "random": PatchMix(10)}
    mixes["guided"] = PatchMix(10, guide=guide)
    calls = {name: partial(mix, images, labels) for name, mix in mixes.items()}
    seconds = side_by_side(calls, rounds=15 if shape[2] > 100 else 101, device=device)
    ratios = [f"{seconds['CutMix'] / seconds[name]:.1f}×" for name in ("random", "guided")]
    return ["×".join(map(str, shape)), str(dtype)[6:], f"{1e3 * seconds['random']:.2f} ms", *ratios]


def genetic_row(data: object, device: str, **sizes: int) -> list[str]:
    trainer = prepare(data, device=device, flip=False, **{"population": 500} | sizes)
    child, names = trainer.for_child(all_images=True), trainer.data.class_names
    fitness = fitness_of(train_f_t(child), child.data.search_val, names, child.settings)
    last: list = []

    def keeping_the_last(population: list, generation: int) -> list[float]:
        last[:] = population
        return fitness(population)

    growth, start = watch_memory(), time.perf_counter()
    s = child.settings
    evolve_guide(breeder_of(len(names), s), keeping_the_last, names, s.population, s.generations)
    ours, peak = time.perf_counter() - start, growth()
    # Afresh, every generation costs the same, so a part of one is timed, in the same large batches.
    genes = [gene for one in last for gene in one.items()]
    with one_thread():
        start = time.perf_counter()
        fitness.share_matched(genes[:5000])
    each = (time.perf_counter() - start) / len(genes[:5000])
    afresh = each * len(genes) * child.settings.generations
    shown = [len(names), child.settings.generations, f"{len(fitness.matched):,}", f"{ours:.0f} s"]
    return [*shown, f"{afresh:,.0f} s", f"{afresh / ours:.0f}×", f"{peak:,.0f} MB"]


def thousand_classes() -> dict[str, np.ndarray]:
    rng, arrays = np.random.default_rng(0), {}
    for split in ("train", "val", "test"):
        arrays[f"x_{split}"] = rng.integers(256, size=(2000, 16, 16), dtype=np.uint8)
        arrays[f"y_{split}"] = np.arange(2000) % 1000
    return arrays


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="?", default="fashion-sample")
    parser.add_argument("--device", default="cpu")
    parser.add_argument(
        "--parts", nargs="+", default=["mix", "ga"], choices=["mix", "ga", "memory"]
    )
    options = parser.parse_args()
    print(hardware(options.device))
    if "mix" in options.parts:
        dtypes = (torch.uint8, torch.float32)
        rows = (mixing_row(shape, dtype, options.device) for shape in SHAPES for dtype in dtypes)
        print_table(["Batch", "Type", "PatchMix", "against CutMix", "with a guide"], rows)
    header = ["Classes", "Generations", "Genes scored", "Time", "Afresh", "Ratio", "Memory grew"]
    if "ga" in options.parts:
        print_table(header, [genetic_row(options.data, options.device, generations=250)])
    if "memory" in options.parts:
        sizes = {"generations": 25, "child_epochs": 1, "fitness_images": 1}
        print_table(header, [genetic_row(thousand_classes(), options.device, **sizes)])


if __name__ == "__main__":
    main()
