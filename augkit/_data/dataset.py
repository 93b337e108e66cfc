"""What the rest of augkit sees of the data: three splits of uint8 tensors."""

import hashlib
import json
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from augkit._data import splitting
from augkit._data.copies import identities
from augkit._data.listing import a_few
from augkit._data.pixels import progress
from augkit._data.streaming import ImageFiles

BLOCK_BYTES = 2**25


@dataclass(frozen=True, eq=False, repr=False)
class Split:
    """uint8 N,C,H,W images and their int64 labels. A streamed split holds `ImageFiles` instead."""

    images: Tensor
    labels: Tensor
    # Validation only. Marked before any cap, so no cap or size moves an image to the other half.
    for_verdict: Tensor | None = None
    units: Tensor | None = None  # equal for images that belong together: copies, or one group

    def __post_init__(self) -> None:
        images, labels = self.images, self.labels
        if images.dtype != torch.uint8 or images.ndim != 4 or images.shape[1] not in (1, 3):
            found = f"{images.dtype} {tuple(images.shape)}"
            raise ValueError(f"a Split needs uint8 N,C,H,W images with C of 1 or 3, not {found}")
        if labels.dtype != torch.int64 or labels.shape != images.shape[:1]:
            found = f"{labels.dtype} {tuple(labels.shape)}"
            raise ValueError(f"{len(images)} images need as many int64 labels, not {found}")
        if not self.streamed:
            object.__setattr__(self, "images", images.contiguous())

    @property
    def streamed(self) -> bool:
        return isinstance(self.images, ImageFiles)

    def __len__(self) -> int:
        return len(self.labels)

    def __repr__(self) -> str:
        return f"Split(images of shape {tuple(self.images.shape)})"

    def __getitem__(self, index: Tensor | np.ndarray | slice) -> "Split":
        marks = [None if one is None else one[index] for one in (self.for_verdict, self.units)]
        images: Any = self.images
        picked = images.pick(index) if self.streamed else images[index]
        return Split(picked, self.labels[index], *marks)

    def __add__(self, other: "Split") -> "Split":
        ours, theirs = cast(Any, self.images), cast(Any, other.images)
        if self.streamed:
            images = replace(ours, paths=np.concatenate([ours.paths, theirs.paths]))
        else:
            images = torch.cat([ours, theirs])
        units = (
            None
            if self.units is None or other.units is None
            else torch.cat([self.units, other.units])
        )
        return Split(images, torch.cat([self.labels, other.labels]), units=units)

    def blocks(self) -> Iterable[Tensor]:
        """All the images, a few at a time, so that a streamed split is never in memory whole."""
        return self.images.split(max(1, BLOCK_BYTES // self.images.shape[1:].numel()))

    def sample(self, n: int, seed: int = 0) -> "Split":
        """A stratified subset of at most `n` images that keeps every class."""
        if n >= len(self):
            return self
        halves = None if self.for_verdict is None else self.for_verdict.numpy()
        return self[splitting.subset(self.labels.numpy(), n, seed, halves)]

    def shape_within(self, side: int) -> tuple[int, int, int]:
        """An image's C,H,W once it is shrunk so that its longer side is at most `side`."""
        channels, height, width = self.images.shape[1:]
        scale = min(1, side / max(height, width))
        return channels, max(1, round(height * scale)), max(1, round(width * scale))

    def resized(self, side: int) -> "Split":
        """The same images in memory, shrunk to fit `side`."""
        shape = self.shape_within(side)
        if shape == self.images.shape[1:] and not self.streamed:
            return self
        shrunk = [
            F.interpolate(x, shape[1:], mode="bilinear", antialias=True) for x in self.blocks()
        ]
        return replace(self, images=torch.cat(shrunk))

    def arrays(self) -> list[np.ndarray]:
        """Each image as an H,W,C view."""
        return list(self.images.permute(0, 2, 3, 1).numpy())


@dataclass(frozen=True, eq=False, repr=False)
class Dataset:
    """Searches score on `search_val`, verdicts on `verdict_val`; `test` is only ever reported."""

    train: Split
    val: Split
    test: Split
    class_names: list[str]
    name: str = "arrays"
    split_seed: int = 0
    notes: list[str] = field(default_factory=list)  # what loading found and did
    view: list = field(default_factory=list)  # the fields of a `pixels.View`
    photos: bool = False  # whether the originals are large enough for a pretrained net
    val_given: bool = True  # if so, it may differ from the training images on purpose

    def __repr__(self) -> str:
        return self.summary()

    @property
    def num_classes(self) -> int:
        return len(self.class_names)

    @property
    def splits(self) -> dict[str, Split]:
        return {"train": self.train, "val": self.val, "test": self.test}

    @cached_property
    def for_verdict(self) -> Tensor:
        """Which validation images no search may see."""
        if self.val.for_verdict is not None:
            return self.val.for_verdict
        units = splitting.numbered(identities(self.val.arrays()))
        return torch.from_numpy(splitting.halve(self.val.labels.numpy(), units, self.split_seed))

    @cached_property
    def search_val(self) -> Split:
        return self._half(~self.for_verdict)

    @cached_property
    def verdict_val(self) -> Split:
        return self._half(self.for_verdict)

    @cached_property
    def pooled(self) -> "Dataset":
        """The same data, with the validation images trained on as well."""
        return replace(self, train=self.train + self.val)

    def _half(self, marks: Tensor) -> Split:
        if not marks.any():
            raise ValueError("validation needs at least 2 distinct images (or groups) to be halved")
        return replace(self.val[marks], for_verdict=None)

    @cached_property
    def fingerprint(self) -> str:
        """Changes with any pixel, label or class name, and with how the images are split."""
        shapes = [split.images.shape for split in self.splits.values()]
        digest = hashlib.sha256(json.dumps([list(self.class_names), shapes]).encode())
        with progress(sum(shape[0] for shape in shapes), "Checking") as bar:
            for split in self.splits.values():
                for images in split.blocks():
                    digest.update(images.numpy().data)
                    bar.update(len(images))
                digest.update(split.labels.numpy().tobytes())
        digest.update(self.for_verdict.numpy().tobytes())
        return digest.hexdigest()[:16]

    def key_parts(self) -> list:
        return [self.fingerprint]

    def summary(self) -> str:
        """What was found, in a few lines."""
        channels, height, width = self.train.images.shape[1:]
        counts = {
            name: split.labels.bincount(minlength=self.num_classes).tolist()
            for name, split in self.splits.items()
        }
        classes = [f"{c} ({n:,})" for c, n in zip(self.class_names, counts["train"], strict=True)]
        lines = [
            f"{self.name}: {self.num_classes} classes at {width}×{height} px, "
            + ("grey" if channels == 1 else "colour"),
            "images: " + ", ".join(f"{len(split):,} {name}" for name, split in self.splits.items()),
            f"classes (training images): {a_few(classes)}",
        ]
        for name, row in counts.items():
            if absent := [c for c, n in zip(self.class_names, row, strict=True) if not n]:
                lines.append(f"no {name} images of: {a_few(absent)}")
        return "\n  ".join([*lines, *self.notes])
