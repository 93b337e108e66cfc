"""Training methods against each other over seeds."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from augkit._data import splitting
from augkit._run.checkpoints import finished, load_state
from augkit._run.lanes import run_all
from augkit._run.methods import Method
from augkit._run.trainer import Trainer
from augkit._util.keys import key_of
from augkit.evaluation import predict
from augkit.probe import cross_validate

FOLDS, ENOUGH = 5, 2000  # with this many images to judge on, folds add little
DIVERGED = "a training diverged (its outputs are NaN); lower `lr`"
CROSSED, WEIGHTS = ("crossed",), ("weights",)  # what a trial can give in place of splits' answers


def trial(trainer: Trainer, splits: tuple[str, ...], method: Method, seed: int, name: str) -> dict:
    """Train one method with one seed, and return the model's answers on some splits."""
    if splits == CROSSED:
        return crossed(trainer, method, seed)
    if splits == WEIGHTS and trainer.settings.deliver == "all":
        trainer = trainer.pooled()
    model = method.trained(trainer, seed, name)
    if not all(weights.isfinite().all() for weights in model.state_dict().values()):
        raise ValueError(DIVERGED)
    if splits == WEIGHTS:
        return {key: value.cpu() for key, value in model.state_dict().items()}
    logits = {split: predict(model, getattr(trainer.data, split).images) for split in splits}
    if any(one.isnan().any() for one in logits.values()):
        raise ValueError(DIVERGED)
    return {split: one.argmax(1) for split, one in logits.items()}


def steps_of(trainer: Trainer, splits: tuple[str, ...]) -> int:
    data = trainer.data
    pooled = splits == CROSSED or (splits, trainer.settings.deliver) == (WEIGHTS, "all")
    return trainer.settings.schedule(len(data.train) + len(data.val) * pooled)[1]


def can_cross(trainer: Trainer) -> bool:
    """A validation split that the user gave is theirs to judge on."""
    return trainer.frozen and not trainer.data.val_given and len(trainer.data.verdict_val) < ENOUGH


def crossed_labels(trainer: Trainer) -> tuple[Tensor, Tensor]:
    """Which training and validation images can judge, as no search scored on them; their labels."""
    data = trainer.data
    judging = torch.cat([torch.isin(data.train.labels, data.val.labels), data.for_verdict])
    return judging, data.pooled.train.labels[judging]


def crossed(trainer: Trainer, method: Method, seed: int) -> dict[str, Tensor]:
    """Cross-validate over the training and validation images together."""
    data, whole, probe = trainer.data, trainer.pooled(), trainer.probe()
    pool = whole.data.train
    units = np.arange(len(pool)) if pool.units is None else pool.units.numpy()
    folds = torch.from_numpy(splitting.folds(pool.labels.numpy(), units, FOLDS, seed % 2**32))
    named = cross_validate(
        probe.head, probe.views(whole.batches(method.augment(whole), seed)), folds
    )
    searched = named[len(data.train) :][~data.for_verdict]
    return {"search_val": searched, "verdict_val": named[crossed_labels(trainer)[0]]}


def run_tasks(trainer: Trainer, tasks: list[tuple], label: str) -> list[dict]:
    """The outcome of each (splits, method, seed). The run's folder keeps those that are done."""
    model = trainer.settings.model, trainer.settings.learns, trainer.steps, trainer.base
    names = [f"trial-{key_of(x, method.names(), seed, model)}" for x, method, seed in tasks]
    outcomes = {name: load_state(trainer.path(name)) for name in names}

    def keep(task: tuple, outcome: dict) -> None:
        outcomes[task[-1]] = outcome
        finished(trainer.path(task[-1]), outcome)

    missing = {x: task for x, task in zip(names, tasks, strict=True) if not outcomes[x]}
    steps = sum(steps_of(trainer, task[0]) for task in missing.values())
    named = [(*task, name) for name, task in missing.items()]
    run_all(trainer, partial(trial, trainer), named, label, keep, steps)
    return [outcomes[name] for name in names]


def run_trials(
    trainer: Trainer,
    methods: Mapping[str, Method],
    splits: tuple[str, ...],
    label: str = "training",
    also: tuple[Any, ...] = (),
) -> dict[str, list[dict]]:
    """Each method's outcome for each seed. All methods share the seeds, so they pair up.

    `also` holds tasks that will be wanted later, and can use a core that would be idle.
    """
    s = trainer.settings
    tasks = [(splits, one, s.seed + n) for n in range(s.seeds) for one in methods.values()]
    outcomes = run_tasks(trainer, [*tasks, *also], label)[: len(tasks)]
    return {name: outcomes[n :: len(methods)] for n, name in enumerate(methods)}


def answers(trials: Mapping[str, list[dict]], split: str) -> dict[str, Tensor]:
    """For each method, a seeds,images table of the classes that its models named."""
    return {name: torch.stack([one[split] for one in found]) for name, found in trials.items()}
