"""The `fast` nets against `small` and against a stock ResNet-18 loop, each on one core.

    python benchmarks/training.py datasets [--parts fast float32 stock signs] [--device cuda]

Validation images choose every schedule and rate, and the test images are only reported. Every time
is a ratio to the default training of `small`, which is timed in the same run.
"""

import argparse
import time
from collections.abc import Callable, Iterator
from itertools import product
from statistics import fmean

import torch
from timing import print_table
from torch import nn
from torch.nn import functional as F
from torch.utils.data import DataLoader, Dataset, RandomSampler
from torchvision import models
from torchvision import transforms as T

from augkit import Method
from augkit._data import Split
from augkit._run.devices import hardware
from augkit._run.preparing import prepare
from augkit._run.trainer import Trainer
from augkit.evaluation import accuracy
from augkit.seeding import one_thread
from augkit.verdicts import format_interval

PARTS = ["fast", "float32", "stock", "signs"]
STOCK_BUDGET = 20  # times what `fast` needs for 75 %


def timed(work: Callable[[], nn.Module], device: torch.device) -> tuple[nn.Module, float]:
    """A CPU's own time leaves out what else the machine does."""
    clock = time.process_time if device.type == "cpu" else time.perf_counter
    start, model = clock(), work()
    torch.get_device_module(device.type).synchronize()
    return model, clock() - start


def trained(trainer: Trainer, seed: int) -> tuple[nn.Module, float]:
    return timed(lambda: Method().trained(trainer, seed), trainer.device)


def measured(trainer: Trainer, seeds: int = 5) -> tuple[list[float], float]:
    trained(trainer.for_steps(3), 0)  # the first call loads kernels
    runs = [trained(trainer, seed) for seed in range(seeds)]
    return [accuracy(model, trainer.data.test) for model, _ in runs], fmean(s for _, s in runs)


def shortest(trainer: Trainer, goal: float, epochs: list[int]) -> Trainer:
    """The first schedule that passes the goal on validation images, with either crop."""
    for count, crop in product(epochs, (1 / 32, 1 / 8)):
        short = trainer.changed(epochs=count, crop=crop)
        if accuracy(trained(short, 100)[0], trainer.data.val) >= goal + 0.005:
            break
    return short


class Stock(Dataset):
    def __init__(self, split: Split) -> None:
        self.images, self.labels = [T.ToPILImage()(x) for x in split.images], split.labels
        crop = T.RandomCrop(split.images.shape[2:], padding=4)
        self.transform = T.Compose([crop, T.RandomHorizontalFlip(), T.PILToTensor()])

    def __len__(self) -> int:
        return len(self.images)

    def __getitem__(self, index: int) -> tuple[torch.Tensor, torch.Tensor]:
        return self.transform(self.images[index]), self.labels[index]


def stock_resnet(trainer: Trainer, lr: float, steps: int) -> nn.Module:
    """torchvision's ResNet-18 with the usual stem for 32 px, on a one-cycle schedule."""
    net = models.resnet18(num_classes=trainer.data.num_classes)
    net.conv1, net.maxpool = nn.Conv2d(3, 64, 3, padding=1, bias=False), nn.Identity()
    model = Trainer(trainer.data, trainer.settings, lambda _: net).model()
    optimizer = torch.optim.SGD(model.parameters(), lr, 0.9, weight_decay=5e-4, nesterov=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, lr, steps)
    dataset = Stock(trainer.data.train)
    for batch in DataLoader(dataset, 64, sampler=RandomSampler(dataset, num_samples=64 * steps)):
        images, labels = (x.to(trainer.device) for x in batch)
        optimizer.zero_grad()
        F.cross_entropy(model(images), labels).backward()
        optimizer.step()
        schedule.step()
    return model


def stock_within(trainer: Trainer, seconds: float) -> tuple[str, list[float], float]:
    """The rate is chosen in runs of a quarter of the time."""
    torch.manual_seed(0)
    stock_resnet(trainer, 0.01, 4)
    steps = round(seconds * 20 / timed(lambda: stock_resnet(trainer, 0.01, 20), trainer.device)[1])
    val = trainer.data.search_val
    lr = max((0.01, 0.03, 0.1), key=lambda lr: accuracy(stock_resnet(trainer, lr, steps // 4), val))
    model, taken = timed(lambda: stock_resnet(trainer, lr, steps), trainer.device)
    name = f"Stock ResNet-18, rate {lr}, {64 * steps / len(trainer.data.train):.1f} epochs"
    return name, [accuracy(model, trainer.data.test)], taken


def cases(folder: str, parts: list[str], device: str) -> Iterator[tuple[str, list[float], float]]:
    def schedule(trainer: Trainer) -> str:
        return f"{trainer.settings.epochs} epochs, crop {32 * trainer.settings.crop:g} px"

    fast = prepare(f"{folder}/reduced-cifar10.npz", flip=True, device=device)
    if parts != ["signs"]:
        yield "`small`", *measured(fast.changed(model="small"))
    for part, precision in {"fast": "auto", "float32": "float32"}.items():
        if part in parts:
            trainer = fast.changed(precision=precision)
            short = shortest(trainer, 0.682, [2, 3, 4, 5, 6, 8])
            yield f"`fast`, {precision}, {schedule(short)}", *measured(short)
            yield f"`fast`, {precision}", *measured(trainer)
    if "stock" in parts:
        short = shortest(fast, 0.75, [12, 16, 20, 28, 40])
        yield f"`fast`, auto, {schedule(short)}", *(found := measured(short))
        yield stock_within(fast, STOCK_BUDGET * found[1])
    if "signs" in parts:
        signs = prepare(f"{folder}/bright-signs.npz", flip=False, device=device)
        for model in ("small", "fast"):
            yield f"Signs: `{model}`", *measured(signs.changed(model=model))


def rows(found: Iterator[tuple[str, list[float], float]]) -> Iterator[list[str]]:
    unit = 0.0
    for name, accuracies, seconds in found:
        unit = unit or seconds
        shown = f"{format_interval(accuracies)} ({len(accuracies)})"
        yield [name, shown, f"{seconds:.1f} s", f"{seconds / unit:.3g}"]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", help="holds the files that benchmarks/reduce.py cuts")
    parser.add_argument("--parts", nargs="+", default=PARTS, choices=PARTS)
    parser.add_argument("--device", default="cpu")
    options = vars(parser.parse_args())
    print(hardware(options["device"]))
    with one_thread():
        print_table(
            ["Training", "Test accuracy, % (seeds)", "Time", "Ratio"], rows(cases(**options))
        )
