"""Whether to mirror or turn images: yes, unless a model that never saw that reads them worse."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from augkit._data import splitting
from augkit._run.checkpoints import remembered
from augkit._run.lanes import side_by_side
from augkit._run.trainer import Trainer
from augkit.evaluation import predict, weighted_mean

STEPS, JUDGED = 300, 1500  # at most, for each of the two models
TURNS = {"VerticalFlip": lambda x: x.flip(2), "QuarterTurn": lambda x: x.rot90(1, (2, 3))}


def settled(trainer: Trainer) -> tuple[Trainer, dict[str, Any]]:
    """The trainer with `flip` true or false, and that decision with its reason."""
    if trainer.settings.flip != "auto":
        return trainer, {"flip": trainer.settings.flip, "reason": "as set"}
    decision = remembered(trainer.path("flip"), lambda: mirror_test(trainer))
    return trainer.changed(flip=decision["flip"]), decision


def free_turns(trainer: Trainer, ops: tuple[str, ...]) -> list[str]:
    """Those of the ops that can be on for every image, as in aerial or microscope pictures."""
    if not TURNS.keys() & ops:
        return []
    return [
        op
        for op in remembered(trainer.path("flip"), lambda: mirror_test(trainer))["free"]
        if op in ops
    ]


def mirror_test(trainer: Trainer) -> dict[str, Any]:
    """Two models each train on half of the training images, so that every image can judge."""
    data, seed = trainer.data, trainer.settings.split_seed
    units = np.arange(len(data.train)) if data.train.units is None else data.train.units.numpy()
    half = torch.from_numpy(splitting.halve(data.train.labels.numpy(), units, seed))

    turns = list(TURNS)[: 1 + (data.train.images.shape[2] == data.train.images.shape[3])]
    changes: list = [lambda x: x, lambda x: x.flip(3), *map(TURNS.get, turns)]
    most = JUDGED // 15 if trainer.settings.pretrained else JUDGED

    def answers(fold: int) -> Tensor:
        """Each judged image's label, and the model's answers to it upright and changed."""
        own = half == fold
        judged = [data.train[~own], data.search_val[fold::2]]
        if own.sum() < 2 or own.all():  # too few images or groups to halve
            own, judged = torch.ones_like(own), judged[1:]
        fitter = replace(trainer, data=replace(data, train=data.train[own]))
        fitter = fitter.for_steps(min(fitter.steps, STEPS), flip=False, cutout=0)
        fitter.fit(model := fitter.model(seed + fold), seed=seed + fold)
        rows = []
        for split in (one[:: 1 + len(one) // most] for one in judged if len(one)):
            blocks = [
                [predict(model, change(b)).argmax(1) for change in changes] for b in split.blocks()
            ]
            rows.append(torch.stack([split.labels, *map(torch.cat, zip(*blocks, strict=True))]))
        return torch.cat(rows, 1) if rows else torch.zeros(1 + len(changes), 0, dtype=torch.long)

    labels, plain, *changed = torch.cat(side_by_side(trainer, answers, [(0,), (1,)]), 1)
    mirror, *turned = (
        decide(plain == labels, x == labels, labels, trainer.settings.model) for x in changed
    )
    return mirror | {"free": [op for op, one in zip(turns, turned, strict=True) if one["flip"]]}


def decide(plain: Tensor, mirrored: Tensor, labels: Tensor, model: str) -> dict[str, Any]:
    """Noise excuses a drop of 3 points, or more on few images, but never one of 10."""
    score, _ = weighted_mean(plain, labels)
    drop, error = weighted_mean(plain.double() - mirrored.double(), labels)
    reason = (
        f"briefly trained, {model} scored {score:.1%} on {len(labels):,} images that it had not "
        f"seen, and {score - drop:.1%} on their mirror images"
    )
    return {"flip": drop < min(max(0.03, 2 * error), 0.1), "reason": reason}
