"""Training children, against a stock torchvision and DataLoader loop with the same policy.

python benchmarks/training.py [DATA] [--device cuda]
"""

import argparse
import os
import time
from functools import partial

import torch
from timing import print_table, side_by_side
from torch.nn import functional as F
from torch.utils.data import DataLoader, Dataset, RandomSampler
from torchvision import transforms as T

from augkit import Method
from augkit.preparing import prepare
from augkit.results import hardware
from augkit.training import Batches, Trainer
from augkit.training.jobs import one_thread


class Stock(Dataset):
    def __init__(self, trainer: Trainer) -> None:
        train = trainer.data.train
        self.images, self.labels = [T.ToPILImage()(x) for x in train.images], train.labels
        crop = T.RandomCrop(train.images.shape[2:], padding=4)
        policy = T.AutoAugment(T.AutoAugmentPolicy.CIFAR10)
        self.transform = T.Compose([crop, T.RandomHorizontalFlip(), policy, T.ToTensor()])

    def __len__(self) -> int:
        return len(self.images)

    def __getitem__(self, index: int) -> tuple[torch.Tensor, torch.Tensor]:
        return self.transform(self.images[index]), self.labels[index]


def stock_loader(dataset: Stock, steps: int, workers: int) -> DataLoader:
    sampler = RandomSampler(dataset, num_samples=128 * steps)
    how = {"persistent_workers": workers > 0, "pin_memory": torch.cuda.is_available()}
    return DataLoader(dataset, 128, sampler=sampler, num_workers=workers, **how)


def stock_child(trainer: Trainer, loader: DataLoader) -> None:
    net, device = trainer.model().net, trainer.device
    optimizer = torch.optim.SGD(net.parameters(), 0.1, 0.9, weight_decay=2e-3, nesterov=True)
    for images, labels in loader:
        images, labels = (x.to(device, non_blocking=True) for x in (images, labels))
        optimizer.zero_grad()
        F.cross_entropy(net(images), labels).backward()
        torch.nn.utils.clip_grad_norm_(net.parameters(), 5.0)
        optimizer.step()


def our_children(trainer: Trainer, steps: int, count: int) -> None:
    augment = Method("cifar10").augment(trainer)
    trainer.run([trainer.job(trainer.model(n), augment, n, steps=steps) for n in range(count)])


@one_thread()
def augmenting_seconds(trainer: Trainer, steps: int) -> float:
    batches = Batches(trainer.on_device, Method("cifar10").augment(trainer), steps)
    start = time.perf_counter()
    list(batches.starting_at(0))
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="?", default="fashion-sample")
    parser.add_argument("--device", default="cpu")
    options = parser.parse_args()
    trainer = prepare(options.data, device=options.device, flip=True)
    on_cpu, lanes, dataset = options.device == "cpu", trainer.lanes, Stock(trainer)
    steps, our_steps = (40, 40) if on_cpu else (150, 1000)
    runs, images = {}, {}
    for workers in [0, 1, 2] if on_cpu else [os.cpu_count() or 1]:
        name = f"stock, {workers} loader workers"
        runs[name] = partial(stock_child, trainer, stock_loader(dataset, steps, workers))
        if on_cpu and workers:  # leave the other core to the workers, or they fight over both
            runs[name] = one_thread()(runs[name])
        images[name] = 128 * steps
    for count in (1, lanes):
        name = f"augkit, {count} at once"
        runs[name] = partial(our_children, trainer, our_steps, count)
        images[name] = 128 * our_steps * count
    seconds = side_by_side(runs, rounds=3, device=options.device)
    speed = {name: images[name] / seconds[name] for name in runs}
    best = max(value for name, value in speed.items() if name.startswith("stock"))
    print(hardware(options.device))
    rows = ([name, f"{value:,.0f}", f"{value / best:.1f}×"] for name, value in speed.items())
    print_table(["Loop", "Images/s", "Against the best stock loop"], rows)
    if on_cpu:
        share = augmenting_seconds(trainer, steps) / seconds["augkit, 1 at once"]
        print(f"\nShuffling and augmenting take {share:.1%} of a step.")


if __name__ == "__main__":
    main()
