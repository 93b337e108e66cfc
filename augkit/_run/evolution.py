"""PatchMix's five steps, set up as the settings say."""

from functools import partial
from typing import Any

import torch
from torch import nn

from augkit._data import Split
from augkit._run.lanes import train_once
from augkit._run.settings import Settings
from augkit._run.trainer import Trainer
from augkit.fitness import PatchFitness
from augkit.genetic import GeneticAlgorithm, RandomGuides
from augkit.guide import Guide
from augkit.patch_head import WithPatchHead, patchmix_loss
from augkit.patchmix import PatchMix, check_grid


def mix_keywords(settings: dict[str, Any], guide: Guide | None) -> dict[str, Any]:
    """What makes a `PatchMix` mix as a run with these settings does."""
    if guide:
        own = {"clean_share": settings["clean_share"], "guided_share": settings["guided_share"]}
    else:
        own = {"clean_share": 1 - settings["mixed_share"], "grid": settings["grid"]}
    return own | {"cell_probability": settings["cell_probability"]}


def patchmix_training(
    trainer: Trainer, model: nn.Module, seed: int, guide: Guide | None = None
) -> tuple[nn.Module, dict[str, Any]]:
    """Step 1, or with a guide step 5: the network to train, and the `mix` and `loss` for it."""
    s, data = trainer.settings, trainer.data
    mix = PatchMix(data.num_classes, guide=guide, **mix_keywords(dict(s), guide))
    how: dict[str, Any] = {"mix": partial(mix.from_training_set, data.train.labels)}
    patch_weight = s.guided_patch_weight if guide else s.patch_weight
    if not patch_weight or trainer.frozen:
        return model, how
    example = data.train.images[:2].to(trainer.device)
    headed = WithPatchHead(model, example, data.num_classes, mix.grid, seed)
    weights: Any = {"patch_weight": patch_weight, "label_smoothing": s.label_smoothing}
    return headed, how | {"loss": partial(patchmix_loss, **weights)}


def check_fit(trainer: Trainer, guide: Guide | None = None) -> None:
    """Refuse a guide for other classes, or a grid too fine for the images or the model."""
    if guide:
        guide.check_classes(trainer.data.class_names)
    check_grid(guide.grid if guide else trainer.settings.grid, *trainer.data.train.images.shape[2:])
    patchmix_training(trainer, trainer.model(), 0, guide)


def train_f_t(child: Trainer) -> WithPatchHead:
    """Step 1: Random PatchMix, trained on L_T."""
    seed = child.settings.seed
    f_t, how = patchmix_training(child, child.model(seed), seed)
    if not isinstance(f_t, WithPatchHead):
        raise ValueError("f_T needs a trained patch head, so patch_weight must be above 0")
    train_once(child, "f_T", f_t, None, **how)
    return f_t


def check_held_out(trainer: Trainer) -> None:
    """Only a class that was too small to split may lack images to score its masks on."""
    data = trainer.data
    split = {*data.val.labels.tolist(), *data.test.labels.tolist()}
    if lacking := sorted(split - set(data.search_val.labels.tolist())):
        raise ValueError(
            f"class {data.class_names[lacking[0]]!r} has no held-out image to score masks on"
        )


def fitness_images(child: Trainer) -> Split:
    """The search's half of validation, and the training images of classes that it lacks."""
    val, train = child.data.search_val, child.data.train
    rare = train[~torch.isin(train.labels, val.labels)]
    return val + rare


def fitness_of(f_t: WithPatchHead, held_out: Split, names: list[str], s: Settings) -> PatchFitness:
    return PatchFitness(f_t, held_out, names, s.fitness_images, s.fitter)


def breeder_of(classes: int, s: Settings) -> RandomGuides:
    drawing = classes, s.grid, s.active_pairs, s.cell_probability, s.seed
    if s.breeder == "random":
        return RandomGuides(*drawing)
    return GeneticAlgorithm(*drawing, s.tournament, s.crossover, s.mutation, s.mutations, s.elite)


def unsearched_guide(class_names: list[str], settings: Settings) -> Guide:
    """The control for any searched guide: as many pairs and masks, drawn at random."""
    individual = breeder_of(len(class_names), settings).random_individual()
    return Guide(settings.grid, class_names, dict(sorted(individual.items())))
