"""The paper's five steps, put together from the parts beside this file."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Any

from torch import Tensor, nn

from augkit.patchmix.genetic import GeneticAlgorithm, Individual, RandomGuides
from augkit.patchmix.grid import check_grid
from augkit.patchmix.guide import Guide
from augkit.patchmix.losses import WithPatchHead, patchmix_loss
from augkit.patchmix.transform import PatchMix
from augkit.searching import Line, Round, Searcher, for_json, run_search
from augkit.settings import Settings
from augkit.training import Trainer, image_loss
from augkit.training.jobs import one_thread


def patchmix_training(
    trainer: Trainer, model: nn.Module, seed: int, guide: Guide | None = None
) -> tuple[nn.Module, dict[str, Any]]:
    """Step 1, or with a guide step 5: the network to train, and the `mix` and `loss` for it."""
    s, data = trainer.settings, trainer.data
    mix = PatchMix(
        data.num_classes,
        guide.grid if guide else s.grid,
        guide,
        clean_share=s.clean_share if guide else 1 - s.mixed_share,
        guided_share=s.guided_share,
        cell_probability=s.cell_probability,
    )
    how: dict[str, Any] = {"mix": partial(mix.from_training_set, data.train.labels)}
    if not (patch_weight := s.guided_patch_weight if guide else s.patch_weight):
        return model, how | {"loss": image_loss_alone}
    example = data.train.images[:2].to(trainer.device)
    headed = WithPatchHead(model, example, data.num_classes, mix.grid, seed)
    return headed, how | {"loss": partial(patchmix_loss, patch_weight=patch_weight)}


def image_loss_alone(model: nn.Module, images: Tensor, soft: Tensor, patches: Tensor) -> Tensor:
    return image_loss(model, images, soft)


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
    child.train_once("f_T", f_t, None, **how)
    return f_t


def evolve_guide(
    fitness: Callable[[list[Individual]], list[float]],
    class_names: list[str],
    settings: Settings,
    breeder: Searcher | None = None,
    out: Path | None = None,
    watch: Callable[[list[Line]], None] | None = None,
) -> tuple[Guide, list[Line]]:
    """Steps 2 to 4: the fittest individual as a guide, and one line for each generation."""
    kind = GeneticAlgorithm if settings.breeder == "genetic" else RandomGuides
    breeder = breeder or kind(len(class_names), settings)
    best: tuple[float, Individual] = (float("-inf"), {})

    def record(generation: Round) -> list[Line]:
        nonlocal best
        scores = generation.scores
        top = max(range(len(scores)), key=scores.__getitem__)
        best = max(best, (scores[top], generation.candidates[top]), key=lambda one: one[0])
        pairs = sorted(best[1].items())
        line = {
            "generation": generation.number,
            "best": for_json(best[0]),
            "mean": for_json(fmean(scores)),
            "pairs": [list(pair) for pair, _ in pairs],
            "masks": [" ".join("".join(map(str, row)) for row in mask) for _, mask in pairs],
        }
        return [line | generation.log]

    sizes = [settings.population] * settings.generations
    with one_thread():
        history = run_search(breeder, lambda people, _: fitness(people), sizes, record, out, watch)
    if not best[1]:
        raise ValueError("no individual got a finite fitness")
    return Guide(settings.grid, class_names, dict(sorted(best[1].items()))), history


def guide_at(line: Line, class_names: list[str]) -> Guide:
    """The best guide as of one line of the history."""
    masks = [tuple(tuple(map(int, row)) for row in mask.split()) for mask in line["masks"]]
    return Guide(
        len(masks[0]), class_names, dict(zip(map(tuple, line["pairs"]), masks, strict=True))
    )


def unsearched_guide(class_names: list[str], settings: Settings) -> Guide:
    """The control for any searched guide: as many pairs and masks, drawn at random."""
    individual = RandomGuides(len(class_names), settings).random_individual()
    return Guide(settings.grid, class_names, dict(sorted(individual.items())))
