"""Images with captions: as a figure, and as HTML, which is fast enough for a slider."""

import html
import math
import textwrap
from collections.abc import Mapping, Sequence

import numpy as np
import torch
from PIL import Image, ImageColor
from torch import Tensor
from torchvision.transforms.functional import pil_to_tensor, to_pil_image
from torchvision.utils import make_grid

from augkit._data import Split, gallery
from augkit.patchmix import cell_of_pixel
from augkit.show.style import ORANGE, SKY, Picture, encode, plain

Tiles = Sequence[tuple[str, Tensor]]  # a caption and a uint8 C,H,W image each


def photos(side: int = 96) -> Tensor:
    """The gallery's colour photos as one batch."""
    return torch.stack([pil_to_tensor(photo.resize((side, side))) for photo in gallery().values()])


def one_of_each(split: Split, most: int = 10) -> Split:
    """The first image of each class, for the first `most` classes."""
    _, firsts = np.unique(split.labels.numpy(), return_index=True)
    return Split(split.images[firsts[:most]], split.labels[firsts[:most]])


def labelled(images: Tensor, soft_labels: Tensor, class_names: Sequence[str]) -> Tiles:
    """Mixed images, each captioned with its label."""
    return [
        ("\n".join(f"{soft[c]:.0%} {class_names[c]}" for c in soft.nonzero()[:, 0]), image)
        for image, soft in zip(images, soft_labels, strict=True)
    ]


def outlined(image: Tensor, mask: Sequence[Sequence[int]] | np.ndarray | Tensor) -> Tensor:
    """A mix, enlarged. Cells from the first image get a blue frame, and the others an orange."""
    cells, times = torch.as_tensor(mask).long().numpy(), max(1, 128 // max(image.shape[1:]))
    large = np.array(to_pil(image)).repeat(times, 0).repeat(times, 1)
    rows, columns = (cell_of_pixel(len(cells), side).repeat(times) for side in image.shape[1:])
    source, reach = cells[rows][:, columns], max(1, len(large) // 64)
    around = np.pad(source, reach, constant_values=-1)
    windows = np.lib.stride_tricks.sliding_window_view(around, (2 * reach + 1,) * 2)
    edge = (windows != source[..., None, None]).any((2, 3))
    large[edge] = np.array([ImageColor.getrgb(ORANGE), ImageColor.getrgb(SKY)])[source[edge]]
    return torch.from_numpy(large).permute(2, 0, 1)


def mixes(images: Tensor, soft_labels: Tensor, patch_labels: Tensor, names: Sequence[str]) -> Tiles:
    """PatchMix's output, outlined and captioned. The caption's first class is the blue one."""
    firsts = (patch_labels == patch_labels.amin((1, 2), keepdim=True)).cpu()
    return labelled(torch.stack(list(map(outlined, images, firsts))), soft_labels, names)


def mask_image(mask: Sequence[Sequence[int]] | np.ndarray) -> Tensor:
    """A mask as a picture, blue where it is 1 and orange where it is 0."""
    colours = torch.tensor([ImageColor.getrgb(ORANGE), ImageColor.getrgb(SKY)], dtype=torch.uint8)
    cells = colours[torch.tensor(mask).flatten().long()][..., None, None]
    return make_grid(cells.expand(-1, 3, 15, 15), len(mask), padding=1, pad_value=255)


def to_pil(image: Tensor) -> Image.Image:
    return to_pil_image(image.cpu()).convert("RGB")


def pictures(tiles: Tiles, per_row: int = 5, title: str = "") -> Picture:
    """Each image under its caption."""
    columns, rows = min(per_row, len(tiles)), math.ceil(len(tiles) / per_row)
    side = min(1.9, 9.5 / columns)
    captions = [
        [part for line in caption.splitlines() for part in textwrap.wrap(line, int(14 * side))]
        for caption, _ in tiles
    ]
    height = rows * (side + 0.16 * max(map(len, captions))) + 0.3 * bool(title)
    fig = Picture(figsize=(max(columns * side, 0.1 * len(title)), height), layout="constrained")
    for place, (lines, (_, image)) in enumerate(zip(captions, tiles, strict=True), 1):
        ax = fig.add_subplot(rows, columns, place)
        ax.imshow(to_pil(image), interpolation="nearest")
        ax.set_title(plain("\n".join(lines)), fontsize=9, pad=3)
        ax.set_axis_off()
    if title:
        fig.suptitle(plain(title))
    return fig


def image_rows(rows: Mapping[str, Tensor], columns: Sequence[str] = (), title: str = "") -> Picture:
    """Equal batches, each as one labelled row."""
    count, _, height, width = next(iter(rows.values())).shape
    gap = max(1, width // 24)
    mosaic = make_grid(torch.cat(list(rows.values())).cpu(), count, gap, pad_value=255)
    side = min(1.3, 8 / count)
    size = count * side + 1.5, len(rows) * side * height / width + 0.3 * (1 + bool(title))
    fig = Picture(figsize=size, layout="constrained")
    ax = fig.add_subplot(frame_on=False, title=plain(title))
    ax.imshow(to_pil(mosaic), interpolation="nearest", extent=(0, count, len(rows), 0))
    ax.set_aspect(height / width)
    names = [plain(name[:13]) for name in columns]
    ax.set_xticks([x + 0.5 for x in range(len(names))], names, fontsize=8)
    ax.set_yticks([y + 0.5 for y in range(len(rows))], list(map(plain, rows)))
    ax.tick_params(length=0, labeltop=True, labelbottom=False)
    return fig


def tiles_html(tiles: Tiles, side: int = 112) -> str:
    cards = []
    for caption, image in tiles:
        (small := to_pil(image)).thumbnail((2 * side, 2 * side))
        kind, how = (
            ("jpeg", {"quality": 88}) if small.width > side else ("png", {"compress_level": 1})
        )
        text = html.escape(caption)
        cards.append(
            f'<div style="display:inline-block;vertical-align:top;width:{side}px;margin:4px;'
            'font-size:12px;line-height:1.3;white-space:pre-line;overflow-x:auto">'
            f'<img width="{side}" style="display:block;image-rendering:pixelated" alt="{text}" '
            f'src="data:image/{kind};base64,{encode(small, kind, **how)}">{text}</div>'
        )
    return "".join(cards)
