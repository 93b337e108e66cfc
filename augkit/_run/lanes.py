"""Many trainings at once: one to a core on a CPU, one after another on a GPU, or on Ray."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextvars import ContextVar
from functools import partial
from typing import TYPE_CHECKING, Any

import torch
from torch import nn
from tqdm.auto import tqdm

from augkit._run.checkpoints import remembered
from augkit._run.cluster import on_ray
from augkit._util.keys import key_of
from augkit.seeding import one_thread

if TYPE_CHECKING:
    from augkit._run.trainer import Trainer

MAX_LANES = 8  # one Python process cannot keep more busy; beyond this, Ray takes over
# A training calls this after each step. That is how it is counted, and how Ctrl-C reaches a thread.
STEP_DONE: ContextVar[Callable[[], object]] = ContextVar("step done", default=lambda: None)


def count_lanes(trainer: "Trainer") -> int:
    """A user's model is large, and a streamed dataset's workers take every core."""
    shared = trainer.ours and trainer.device.type == "cpu" and not trainer.data.train.streamed
    return min(MAX_LANES, torch.get_num_threads()) if shared else 1


def side_by_side[T](
    trainer: "Trainer",
    work: Callable[..., T],
    tasks: Sequence[tuple],
    label: str | None = None,
    steps: int = 0,
) -> list[T]:
    """`work(*task)` for each task, in this process. On a CPU, any number of lanes is alike."""
    stop, bar = threading.Event(), progress(label, steps or len(tasks) * trainer.steps, "step")

    def step_done() -> None:
        if stop.is_set():
            raise KeyboardInterrupt
        bar.update()

    def run(task: tuple) -> T:
        before = STEP_DONE.set(step_done)
        try:
            return work(*task)
        finally:
            STEP_DONE.reset(before)

    if not trainer.ours or trainer.device.type != "cpu":  # dropout draws from the global generator
        with bar, torch.random.fork_rng([trainer.device] * (trainer.device.type == "cuda")):
            return list(map(run, tasks))
    pool = ThreadPoolExecutor(count_lanes(trainer), initializer=torch.init_num_threads)
    with bar, one_thread():
        try:
            futures = [pool.submit(run, task) for task in tasks]
            for future in as_completed(futures):
                future.result()  # raise the first error now, not after all the others
            return [future.result() for future in futures]
        finally:
            stop.set()  # after an error or Ctrl-C, the others stop at their next step
            pool.shutdown(cancel_futures=True)


def run_all[T](
    trainer: "Trainer",
    work: Callable[..., T],
    tasks: Sequence[tuple],
    label: str | None = None,
    keep: Callable[[tuple, T], None] = lambda task, result: None,
    steps: int = 0,
) -> list[T]:
    """As `side_by_side`, on Ray if the settings say so. `keep` gets each result as it comes."""

    def kept(*task: object) -> T:
        keep(task, result := work(*task))
        return result

    if not (tasks and (trainer.settings.workers or trainer.settings.ray_address)):
        return side_by_side(trainer, kept, tasks, label, steps)
    results = {}
    with progress(label, len(tasks), "run") as bar:
        for number, result in on_ray(work, tasks, trainer.settings):
            keep(tasks[number], result)
            results[number] = result
            bar.update()
    return [results[number] for number in range(len(tasks))]


def train_once(trainer: "Trainer", name: str, model: nn.Module, augment: Any, **how: Any) -> None:
    """Train the one model that a search builds on, or load it if this run already has."""

    label, name = name, f"{name}-{key_of(trainer.settings)}"

    def weights() -> dict:
        fit = partial(trainer.fit, name=name, **how)
        side_by_side(trainer, fit, [(model, augment, trainer.settings.seed)], label)
        return model.state_dict()

    model.load_state_dict(remembered(trainer.path(name), weights))


def progress(label: str | None, total: int, unit: str) -> tqdm:
    """A bar with the time left, if there is a label. Each redraw is a line in a job's log."""
    if not (label and total):
        return tqdm(disable=True)
    return tqdm(desc=label, total=total, unit=unit, smoothing=0.02, mininterval=1)
