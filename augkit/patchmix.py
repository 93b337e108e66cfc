"""Steps 1 and 5: draw a partner and a mask for each image, then mix pixels and labels."""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.utils._pytree import tree_unflatten
from torchvision import tv_tensors

from augkit._kernels.generators import RandomTransform
from augkit._kernels.inputs import check_batch, find_images_and_labels, flatten
from augkit._kernels.mixing import mix_on_cpu
from augkit.batches import Batch, Fetch
from augkit.guide import Guide


def check_grid(grid: int, height: int, width: int) -> None:
    if grid > min(height, width):
        raise ValueError(f"a {grid}×{grid} grid is finer than the {height}×{width} px images")


@lru_cache(maxsize=64)
def cell_of_pixel(grid: int, side: int) -> np.ndarray:
    """Along one side, each pixel's cell. Cells differ by a pixel where P does not divide it."""
    return np.arange(side) * grid // side


@lru_cache(maxsize=64)
def cell_areas(grid: int, height: int, width: int) -> np.ndarray:
    rows, columns = (np.bincount(cell_of_pixel(grid, side)) for side in (height, width))
    return np.outer(rows, columns).ravel()


def first_share(masks: np.ndarray, height: int, width: int) -> np.ndarray:
    """The true share of pixels that each of N,P,P masks takes from its first image."""
    areas = cell_areas(masks.shape[-1], height, width)
    return (masks.reshape(len(masks), len(areas)) @ areas / (height * width)).astype(np.float32)


def mix_cells(images: Tensor, first: np.ndarray, second: np.ndarray, masks: np.ndarray) -> Tensor:
    """Output i shows `images[first[i]]` in the cells where its mask is 1, else `second[i]`."""
    rows, columns = (cell_of_pixel(masks.shape[-1], side) for side in images.shape[2:])
    if images.is_cpu and not images.requires_grad:
        return mix_on_cpu(images, first, second, masks, rows, columns)  # the same, but faster
    cells, y, x = (torch.from_numpy(array).to(images.device) for array in (masks, rows, columns))
    return torch.where(cells[:, y][:, :, x].unsqueeze(1), images[first], images[second])


class MixPlan(NamedTuple):
    """Output i shows `first[i]` in the cells where `masks[i]` is set, else `second[i]`."""

    first: np.ndarray
    second: np.ndarray
    masks: np.ndarray


class Mixed(NamedTuple):
    images: Tensor
    soft_labels: Tensor  # N,classes: each source's share of the pixels
    patch_labels: Tensor  # N,P,P: the class that each cell shows


class PatchMix(RandomTransform):
    """`images, soft_labels = mix(images, labels)`, called as torchvision's CutMix is.

    Without a guide every image is mixed at random. With one, a third stays untouched, a third is
    mixed at random and a third follows the guide. `clean_share` and `guided_share` change that.
    """

    def __init__(
        self,
        num_classes: int,
        grid: int | None = None,
        guide: Guide | None = None,
        *,
        clean_share: float | None = None,
        guided_share: float = 1 / 3,
        cell_probability: float = 0.5,
        generator: torch.Generator | None = None,
    ) -> None:
        super().__init__(generator)
        if not isinstance(guide, Guide | None):
            raise TypeError(f"guide must be a Guide, as from Guide.load(path), not {guide!r}")
        self.num_classes, self.guide = num_classes, guide
        self.grid = grid if grid is not None else guide.grid if guide else 4
        self.clean_share = clean_share if clean_share is not None else 1 / 3 if guide else 0.0
        self.guided_share = guided_share if guide else 0.0
        self.cell_probability = cell_probability
        self.check_settings()

    def check_settings(self) -> None:
        for name in ("num_classes", "grid"):
            if not isinstance(value := getattr(self, name), int | np.integer) or value < 1:
                raise ValueError(f"{name} must be a whole number from 1 up, not {value!r}")
        random_share = 1 - self.clean_share - self.guided_share + 1e-9
        if min(self.clean_share, self.guided_share, random_share) < 0:
            raise ValueError("clean_share and guided_share must add up to between 0 and 1")
        if not 0 <= self.cell_probability <= 1:
            raise ValueError(f"cell_probability must be in 0–1, not {self.cell_probability}")
        if self.guide and (classes := len(self.guide.class_names)) != self.num_classes:
            raise ValueError(f"the guide was made for {classes} classes, not {self.num_classes}")
        if self.guide and self.guide.grid != self.grid:
            raise ValueError(f"the guide was made for a grid of {self.guide.grid}, not {self.grid}")

    def draw(
        self, own: np.ndarray, pool: np.ndarray, generator: torch.Generator | None = None
    ) -> MixPlan:
        """Plan an output for each index in `own`. Partners come from `pool`, an array of labels."""
        seed = torch.randint(2**62, (), generator=self.generator_for(generator), device="cpu")
        rng, n = np.random.default_rng(int(seed)), len(own)
        # Stepping 1 to len(pool) − 1 places onwards reaches every image but one's own.
        second = (own + rng.integers(1, max(2, len(pool)), n)) % len(pool)
        masks = rng.random((n, self.grid, self.grid)) < self.cell_probability
        plan = MixPlan(own.copy(), second, masks)
        if self.clean_share or self.guide:
            place = (rng.permutation(n) + rng.random()) / n  # evenly spread, so shares are exact
            clean = place < self.clean_share
            plan.second[clean], plan.masks[clean] = own[clean], True
            if self.guide:
                follow_guide(self.guide, plan, place >= 1 - self.guided_share, pool, rng)
        return plan

    def soft_labels(self, plan: MixPlan, classes: np.ndarray, images: Tensor) -> Tensor:
        share, rows = first_share(plan.masks, *images.shape[2:]), np.arange(len(plan.masks))
        soft = np.zeros((len(rows), self.num_classes), np.float32)
        soft[rows, classes[plan.first]] = share
        soft[rows, classes[plan.second]] += 1 - share
        return torch.from_numpy(soft)

    def mix(
        self, images: Tensor, labels: Tensor, generator: torch.Generator | None
    ) -> tuple[Tensor, Tensor, MixPlan, np.ndarray]:
        classes = check_batch(images, labels, self.num_classes)
        check_grid(self.grid, *images.shape[2:])
        plan = self.draw(np.arange(len(classes)), classes, generator)
        if labels.ndim == 1:
            soft = self.soft_labels(plan, classes, images).to(labels.device)
        else:  # labels that were soft already
            share = torch.from_numpy(first_share(plan.masks, *images.shape[2:]))
            share = share.to(labels.device)[:, None]
            soft = share * labels[plan.first] + (1 - share) * labels[plan.second]
        return mix_cells(images, *plan), soft, plan, classes

    def with_patch_labels(
        self, images: Tensor, labels: Tensor, generator: torch.Generator | None = None
    ) -> Mixed:
        """As a call, and also the class of each cell, for the patch loss."""
        mixed, soft, plan, classes = self.mix(images, labels, generator)
        return Mixed(mixed, soft, patch_labels(plan, classes).to(labels.device))

    def forward(self, *inputs: Any, generator: torch.Generator | None = None) -> Any:
        if len(inputs) == 2 and type(inputs[0]) is type(inputs[1]) is Tensor:
            return self.mix(inputs[0], inputs[1], generator)[:2]
        leaves, keys, structure = flatten(inputs if len(inputs) > 1 else inputs[0])
        i, j = find_images_and_labels(leaves, keys)
        mixed, leaves[j], *_ = self.mix(leaves[i].as_subclass(Tensor), leaves[j], generator)
        leaves[i] = tv_tensors.Image(mixed) if isinstance(leaves[i], tv_tensors.Image) else mixed
        return tree_unflatten(leaves, structure)

    def from_training_set(
        self, labels: Tensor, fetch: Fetch, indices: Tensor, generator: torch.Generator
    ) -> Batch:
        """Mix with partners from the whole training set: a batch rarely holds a given pair."""
        pool, n = labels.numpy(), len(indices)
        plan = self.draw(indices.numpy(), pool, generator)
        mixed = np.flatnonzero(plan.first != plan.second)  # only these need a second image
        sources = np.concatenate([plan.first, plan.second[mixed]])
        partners = np.arange(n)  # each one's place among the fetched images
        partners[mixed] = np.arange(n, len(sources))
        images = mix_cells(fetch(torch.from_numpy(sources)), np.arange(n), partners, plan.masks)
        targets = self.soft_labels(plan, pool, images), patch_labels(plan, pool)
        return Mixed(images, *(target.to(images.device) for target in targets))


def follow_guide(
    guide: Guide, plan: MixPlan, slots: np.ndarray, pool: np.ndarray, rng: np.random.Generator
) -> None:
    """Give each chosen slot's image a partner from a class that the guide pairs with its own.

    A class in many pairs would be seen far more often than one in none. So a pair is kept only
    as often as it could be drawn from its other side (Metropolis's rule). The images that
    are left over mix with each other.
    """
    pairs, masks = guide.arrays
    counts = np.bincount(pool, minlength=len(guide.class_names))
    held = counts[pairs].all(1)
    if not held.any():  # the slots stay mixed at random
        return
    links, masks = np.concatenate([pairs[held], pairs[held, ::-1]]), np.tile(masks[held], (2, 1, 1))
    degrees, rows = np.bincount(links[:, 0], minlength=len(counts)), np.flatnonzero(slots)
    rows = rows[degrees[pool[plan.first[rows]]] > 0]
    own = pool[plan.first[rows]]
    chosen = one_of(links[:, 0], own, rng)
    other = links[chosen, 1]
    kept = rng.random(len(rows)) * counts[own] * degrees[other] < counts[other] * degrees[own]
    plan.second[rows[kept]] = one_of(pool, other[kept], rng)
    plan.masks[rows[kept]] = varied(masks[chosen[kept]], rng)
    if len(left := rng.permutation(np.setdiff1d(np.flatnonzero(slots), rows[kept]))) > 1:
        plan.second[left] = plan.first[np.roll(left, 1)]


def one_of(labels: np.ndarray, wanted: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """For each wanted class, a random index at which `labels` holds it."""
    counts = np.bincount(labels)
    return labels.argsort(kind="stable")[
        (counts.cumsum() - counts)[wanted] + rng.integers(counts[wanted])
    ]


def varied(masks: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Each mask shifted, turned and inverted at random: a fixed one gives its pair away."""
    n, grid = masks.shape[:2]
    direction, shift = rng.choice([1, -1], (2, n, 1)), rng.integers(grid, size=(2, n, 1))
    y, x = (np.arange(grid) * direction + shift) % grid
    moved = masks[np.arange(n)[:, None, None], y[:, :, None], x[:, None]]
    turn, swap = rng.random((2, n, 1, 1)) < 0.5
    return np.where(turn, moved.swapaxes(1, 2), moved) ^ swap


def patch_labels(plan: MixPlan, classes: np.ndarray) -> Tensor:
    first, second = classes[plan.first, None, None], classes[plan.second, None, None]
    return torch.from_numpy(np.where(plan.masks, first, second)).long()
