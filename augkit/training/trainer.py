"""Data and settings together: everything that the trainings of one run have in common."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

import torch
from torch import Tensor, nn
from tqdm.auto import tqdm

from augkit.datasets import Dataset, Split
from augkit.models import OUR_MODELS, Classifier, Factory, build_model
from augkit.ops import Augment
from augkit.runs import load_state, remembered, save_state
from augkit.settings import Settings
from augkit.training.batches import Batches, Mix
from augkit.training.cluster import on_ray
from augkit.training.evaluation import mirror_test
from augkit.training.jobs import MAX_LANES, Job, finish, one_thread, side_by_side
from augkit.training.loop import Loss, Recipe, image_loss, training

T = TypeVar("T")
FLIP_TEST = {"child": "small", "child_max_steps": 300, "child_lr": 0.1, "child_weight_decay": 5e-3}
# Roughly each model's memory, for each pixel in a batch. A GPU is given 64 units at 128×32×32.
FOOTPRINT = {"small": 1, "medium": 3, "wrn-40-2": 16, "wrn-28-10": 64}


def choose_device(name: str) -> torch.device:
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    present = ["cpu"] + [f"cuda:{n}" for n in range(torch.cuda.device_count())]
    if name not in present and f"{name}:0" not in present:
        raise ValueError(f"device {name!r} is not here; there is {', '.join(present)}")
    if name.startswith("cuda:"):
        torch.cuda.set_device(name)
    return torch.device(name)


@dataclass(frozen=True, eq=False)
class Trainer:
    """Makes models and training jobs as `settings` say, and runs them side by side."""

    data: Dataset
    settings: Settings
    state: Path | None = None  # the folder for checkpoints
    factory: Factory | None = None  # the user's own model, in place of `settings.model`

    @cached_property
    def device(self) -> torch.device:
        return choose_device(self.settings.device)

    @cached_property
    def on_device(self) -> Split:
        train = self.data.train
        return train if train.streamed else Split(train.images.to(self.device), train.labels)

    @property
    def batch_size(self) -> int:
        """A tiny dataset gets smaller batches, or an epoch would be a single step."""
        n = len(self.data.train)
        return min(self.settings.batch_size, n, max(16, n // 3))

    @property
    def steps(self) -> int:
        settings = self.settings
        steps = math.ceil(settings.epochs * len(self.data.train) / self.batch_size)
        return min(steps, settings.max_steps or steps)

    @cached_property
    def fill(self) -> int:
        """What uncovered corners get: the typical border value, so black stays black."""
        images = self.data.train.images[:: 1 + len(self.data.train) // 1000]
        edges = [images[..., [0, -1], :].flatten(), images[..., [0, -1]].flatten()]
        return int(torch.cat(edges).median())

    @cached_property
    def flip(self) -> dict[str, Any]:
        """Whether to mirror images. A child that never saw a mirrored one tells if it matters."""
        if self.settings.flip != "auto":
            return {"flip": self.settings.flip, "reason": "as set"}

        def test() -> dict[str, Any]:
            child = self.changed(flip=False, cutout=0, **FLIP_TEST).for_child()
            model = child.model(self.settings.split_seed)
            with one_thread():
                finish(child.job(model, seed=self.settings.split_seed))
                return mirror_test(model, child.data.search_val)

        return remembered(self.path("flip"), test)

    @property
    def base(self) -> dict[str, Any]:
        """The base augmentation, as keywords for any of our transforms."""
        settings = self.settings
        return {"crop": settings.crop, "flip": self.flip["flip"], "cutout": settings.cutout}

    def path(self, name: str | None) -> Path | None:
        return self.state / f"{name}.pt" if self.state and name else None

    def changed(self, **changes: Any) -> "Trainer":
        return replace(self, settings=self.settings.replace(**changes))

    def for_child(self, all_images: bool = False) -> "Trainer":
        """The smaller job that a search trains. It does not hold the test images at all."""
        s, data = self.settings, self.data
        train = data.train if all_images else data.train.sample(s.child_images, s.split_seed)
        needed = (len(train) + len(data.val)) * math.prod(train.shape_within(s.child_size)) / 1e9
        if train.streamed and needed > s.memory_gb:
            raise ValueError(
                f"the search's child keeps its images in memory, and they need {needed:.3g} GB: "
                "raise memory_gb, or lower child_size, max_train or max_held_out"
            )
        train, val = train.resized(s.child_size), data.val.resized(s.child_size)
        data = replace(data, train=train, val=val, test=val[torch.arange(0)])
        names = ("epochs", "max_steps", "batch_size", "lr", "weight_decay")
        recipe = {name: getattr(s, f"child_{name}") for name in names}
        recipe |= {"pretrained": False, "optimizer": "sgd"}
        s = s.replace(model=s.child, flip=self.flip["flip"], **recipe)
        return Trainer(data, s, self.state)

    def model(self, seed: int = 0) -> Classifier:
        name = self.factory or self.settings.model
        return build_model(name, self.data, seed, self.settings.pretrained).to(self.device)

    def job(
        self,
        model: nn.Module,
        augment: Augment | None = None,
        seed: int = 0,
        *,
        mix: Mix | None = None,
        loss: Loss = image_loss,
        steps: int | None = None,
        lr: float | None = None,
        name: str | None = None,
    ) -> Job[Tensor]:
        """A training of `model`. One with a `name` saves checkpoints, and resumes from them."""
        s = self.settings
        augment = augment or Augment(**self.base, fill=self.fill)
        batches = Batches(self.on_device, augment, steps or self.steps, self.batch_size, seed, mix)
        recipe = Recipe(s.lr if lr is None else lr, s.weight_decay, s.precision, s.optimizer)
        return training(model, batches, recipe, loss, self.path(name and f"{name}-running"))

    def train_once(self, name: str, model: nn.Module, augment: Augment | None, **how: Any) -> None:
        """Train the one model that a search builds on, or load it if this run already has."""
        path = self.path(name)
        if path and (weights := load_state(path)):
            model.load_state_dict(weights)
            return
        self.run([self.job(model, augment, self.settings.seed, name=name, **how)], name)
        self.store(name, model.state_dict())

    def store(self, name: str, result: Any) -> None:
        """Keep what a named training led to, in place of its checkpoint."""
        if path := self.path(name):
            save_state(path, result)
            path.with_stem(f"{name}-running").unlink(missing_ok=True)

    @property
    def ours(self) -> bool:
        return not self.factory and self.settings.model in OUR_MODELS

    @property
    def lanes(self) -> int:
        """How many trainings run at once."""
        if not self.ours or self.data.train.streamed:  # a DataLoader's workers take every core
            return 1
        if self.device.type == "cpu":
            return min(MAX_LANES, torch.get_num_threads())
        pixels = self.batch_size * self.data.train.images.shape[2:].numel()
        fit = 64 * 128 * 32 * 32 // (pixels * FOOTPRINT[self.settings.model])
        return max(1, min(MAX_LANES, fit))

    def run(self, jobs: Sequence[Job[T]], label: str | None = None) -> list[T]:
        """Finish the jobs. With a label, show progress, counting `self.steps` for each."""
        self.on_device, self.flip, self.fill  # noqa: B018  (made once, before threads want them)
        total = len(jobs) * self.steps
        with progress(label, total, "step") as bar:
            jobs = [counted(job, bar.update) for job in jobs] if label else jobs
            if not self.ours:  # a user's model is large, and may draw from the global generator
                with torch.random.fork_rng([self.device] * (self.device.type == "cuda")):
                    return [finish(job) for job in jobs]
            return side_by_side(jobs, self.device, self.lanes)

    def map(
        self,
        work: Callable[..., Job[T]],
        tasks: Sequence[tuple],
        label: str | None = None,
        keep: Callable[[tuple, T], None] = lambda task, result: None,
    ) -> list[T]:
        """Finish `work(*task)` for each task, and hand each result to `keep` as it comes."""

        def kept(task: tuple) -> Job[T]:
            keep(task, result := (yield from work(*task)))
            return result

        if not tasks:
            return []
        if not (self.settings.workers or self.settings.ray_address):
            return self.run([kept(task) for task in tasks], label)
        results = {}
        with progress(label, len(tasks), "run") as bar:
            for number, result in on_ray(work, tasks, self.settings):
                keep(tasks[number], result)
                results[number] = result
                bar.update()
        return [results[number] for number in range(len(tasks))]

    def seconds_per_step(self) -> float:
        """Measured on a throwaway model, for one training that runs alone in its lane."""

        def timed() -> Job[float]:
            warm_up = 4 if self.device.type == "cuda" else 1
            for step in self.job(self.model(), steps=200):
                if self.device.type == "cuda":
                    torch.cuda.synchronize()
                if step <= warm_up:
                    start = time.perf_counter()
                elif (seconds := time.perf_counter() - start) > 0.3:
                    break
                yield step
            return seconds / (step - warm_up)

        start = time.perf_counter()
        self.data.train.images[: self.batch_size]  # streamed files may take longer than the step
        reading = time.perf_counter() - start
        return max(reading, self.run([timed()])[0])

    def __getstate__(self) -> dict[str, Any]:
        """Another process has its own device, and keeps no checkpoints in this one's folder."""
        shared = {"flip": self.flip, "fill": self.fill, "state": None}
        return {name: getattr(self, name) for name in ("data", "settings", "factory")} | shared


def progress(label: str | None, total: int, unit: str) -> tqdm:
    """A bar with the time left, if there is a label. Each redraw is a line in a job's log."""
    if not label:
        return tqdm(disable=True)
    return tqdm(desc=label, total=total, unit=unit, smoothing=0.02, mininterval=1)


def counted(job: Job[T], advance: Callable[[int], Any]) -> Job[T]:
    """The same job, reporting its progress. A resumed job starts with a leap."""
    done = 0
    while True:
        try:
            step = next(job)
        except StopIteration as end:
            return end.value
        advance(step - done)
        yield (done := step)
