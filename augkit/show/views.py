"""What each widget shows, as plain functions: an error inside a callback would go unnoticed."""

import textwrap
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from matplotlib.colors import ListedColormap
from torch import Tensor

from augkit._data import Dataset, Split
from augkit._data.drawn import CLASSES, draw_sign
from augkit.controller import STEPS, Controller, Space
from augkit.genetic import guide_at
from augkit.guide import Guide, Mask
from augkit.levels import WITHOUT_LEVEL, magnitudes
from augkit.ops import apply_op
from augkit.patchmix import first_share, mix_cells
from augkit.ppo import clipped_objective
from augkit.searching import Line
from augkit.show.images import Tiles, mask_image, one_of_each, outlined, to_pil
from augkit.show.style import BLUE, GREY, Picture, figure, plain

Odds = tuple[str, dict[str, float]]  # a caption, and each option's probability


def sign_view(**knobs: Any) -> Tiles:
    signs = {name: torch.from_numpy(draw_sign(name, 0, **knobs)) for name in CLASSES[::2]}
    return [(name, image.permute(2, 0, 1)) for name, image in signs.items()]


def op_view(batches: Sequence[Tensor], op: str, level: int, sign: int = 1) -> Tiles:
    """Each batch's images after one op, captioned with the magnitude that the level means."""
    tiles = []
    for images in batches:
        magnitude = magnitudes(op, "torchvision", *images.shape[2:])[level][sign < 0]
        caption = op if op in WITHOUT_LEVEL else f"{op} {magnitude + 0:.3g}"
        changed = apply_op(images, op, level, sign, generator=torch.Generator().manual_seed(2))
        tiles += [(caption, image) for image in changed]
    return tiles


@torch.no_grad()
def choice_view(controller: Controller, space: Space, choices: Tensor, choice: int) -> Odds:
    """The odds that the controller gave each option at one of its choices, counted from 1."""
    step, kind = divmod(choice - 1, 3)
    odds = controller.log_odds(choices[None])[kind][0, step].exp().tolist()
    options = [space.ops, [f"{n / 10:g}" for n in range(len(odds))], range(len(odds))][kind]
    caption = (
        f"Choice {choice}: the {('op', 'probability', 'level')[kind]} of sub-policy "
        f"{step // STEPS + 1}, op {step % STEPS + 1}. Drawn: {options[int(choices[choice - 1])]}"
    )
    return caption, dict(zip(map(str, options), odds, strict=True))


def clip_view(clip: float) -> Picture:
    """PPO's objective for a choice that did well, and for one that did badly."""
    ratio = torch.linspace(0.3, 1.7, 141)
    fig, axes = figure(2, 2.9)
    for ax, advantage, word in zip(axes, (1, -1), ("good", "bad"), strict=True):
        ax.axvspan(1 - clip, 1 + clip, color=BLUE, alpha=0.1, lw=0)
        ax.plot(ratio, ratio * advantage, "--", color=GREY, label="not clipped")
        gain = clipped_objective(ratio, torch.tensor(advantage), clip)
        ax.plot(ratio, gain, lw=2, label=f"clip = {clip:g}")
        ax.set(xlabel="ratio: new probability / old probability", ylabel="objective")
        ax.set_title(f"A {word} choice (advantage {advantage:+d})")
        ax.legend(frameon=False)
    return fig


def mask_view(pair: Split, class_names: Sequence[str], mask: Mask) -> Tiles:
    """Two images, a mask, and their mix under its label."""
    masks, (height, width) = np.array([mask], bool), pair.images.shape[2:]
    mixed = mix_cells(pair.images, np.array([0]), np.array([1]), masks)[0]
    share, (a, b) = first_share(masks, height, width)[0], (class_names[c] for c in pair.labels)
    label = f"{share:.0%} {a}\n{1 - share:.0%} {b}"
    sources = [(a, pair.images[0]), (b, pair.images[1])]
    return [*sources, ("mask (blue is 1)", mask_image(mask)), (label, outlined(mixed, mask))]


def patch_view(images: Tensor, truth: Tensor, guesses: Tensor, names: Sequence[str]) -> Picture:
    """Each mix above the class that a patch head named for each of its cells."""
    fig = Picture(figsize=(9.5, 5.6), layout="constrained")
    axes, grid = fig.subplots(2, len(images), squeeze=False), truth.shape[-1]
    for (above, below), image, true, guess in zip(axes.T, images, truth, guesses, strict=True):
        above.imshow(to_pil(outlined(image, true == true.min())), interpolation="nearest")
        above.set_title(plain(" + ".join(names[c][:14] for c in true.unique())), fontsize=10)
        right = true == guess
        below.pcolormesh(
            right, cmap=ListedColormap(["#f3b9a0", "#eeeeee"]), vmin=0, vmax=1, ec="white"
        )
        for y, x in np.ndindex(grid, grid):
            text = plain(textwrap.fill(names[guess[y, x]][:14], 7)) + ("" if right[y, x] else "\n×")
            below.text(x + 0.5, y + 0.5, text, ha="center", va="center", fontsize=30 / grid)
        below.set(ylim=(grid, 0), aspect=1, title=f"{right.sum()} of {grid**2} right")
    for ax in fig.axes:
        ax.set_axis_off()
    return fig


def guide_view(guide: Guide, data: Dataset, most: int = 10) -> Tiles:
    """One mix of training images for each of a guide's first pairs."""
    examples = one_of_each(data.train, data.num_classes)
    place = {label: i for i, label in enumerate(examples.labels.tolist())}
    genes = [gene for gene in guide.pairs.items() if place.keys() >= set(gene[0])][:most]
    return [
        mask_view(examples[np.array([place[a], place[b]])], data.class_names, mask)[-1]
        for (a, b), mask in genes
    ]


def generation_view(history: Sequence[Line], data: Dataset, generation: int) -> tuple[str, Tiles]:
    """The best individual up to one generation: its fitness, its masks, and what is new in it."""
    before, now = (
        guide_at(history[n], data.class_names).pairs for n in (max(0, generation - 1), generation)
    )
    tiles = []
    for (a, b), mask in list(now.items())[:24]:
        news = "" if before.get((a, b)) == mask else "NEW MASK" if (a, b) in before else "NEW PAIR"
        tiles.append((f"{data.class_names[a]}\n{data.class_names[b]}\n{news}", mask_image(mask)))
    changed, line = len(now.items() - before.items()), history[generation]
    title = f"Generation {generation}: fitness {line['best']:.3f}; new genes: {changed}"
    return title, tiles
