"""Step 4: the class pairs and masks that a search settled on."""

import html
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import numpy as np
from pydantic import BaseModel, StrictInt, ValidationError

from augkit._util.files import read_json, write_json

Pair = tuple[int, int]
Mask = tuple[tuple[int, ...], ...]  # rows of cells; 1 takes the cell from the pair's first class


class StoredPair(BaseModel):
    classes: tuple[StrictInt, StrictInt]
    mask: list[list[Literal[0, 1]]]


class StoredGuide(BaseModel):
    format: Literal[1]
    grid: StrictInt
    class_names: list[str]
    pairs: list[StoredPair]


@dataclass(frozen=True)
class Guide:
    """Which classes to mix, and by which mask. `pairs` maps (class, class) to P rows of P cells."""

    grid: int
    class_names: Sequence[str]
    pairs: Mapping[Pair, Mask]

    def __post_init__(self) -> None:
        pairs = {pair: tuple(tuple(map(int, row)) for row in m) for pair, m in self.pairs.items()}
        object.__setattr__(self, "class_names", tuple(self.class_names))
        object.__setattr__(self, "pairs", pairs)
        if not pairs or self.grid < 1:
            raise ValueError("a guide needs at least one pair, and a grid of at least 1")
        for (a, b), mask in pairs.items():
            if a == b or min(a, b) < 0 or max(a, b) >= len(self.class_names):
                raise ValueError(f"pair {a, b} is not two of the {len(self.class_names)} classes")
            if {len(mask), *map(len, mask)} != {self.grid} or not set().union(*mask) <= {0, 1}:
                raise ValueError(f"pair {a, b} needs a {self.grid}×{self.grid} mask of 0 and 1")

    @cached_property
    def arrays(self) -> tuple[np.ndarray, np.ndarray]:
        """The pairs as K,2 classes and K,P,P masks."""
        return np.array(list(self.pairs)), np.array(list(self.pairs.values()), dtype=bool)

    def check_classes(self, class_names: Sequence[str]) -> None:
        if len(class_names) != len(self.class_names):
            counts = len(self.class_names), len(class_names)
            raise ValueError("the guide was made for {} classes, not {}".format(*counts))
        for number, (mine, theirs) in enumerate(zip(self.class_names, class_names, strict=True)):
            if mine != theirs:
                raise ValueError(
                    f"the guide was made for other classes: its class {number} is {mine!r}, "
                    f"and the data's is {theirs!r}"
                )

    def to_dict(self) -> dict[str, Any]:
        pairs = [{"classes": list(p), "mask": list(map(list, m))} for p, m in self.pairs.items()]
        names = list(self.class_names)
        return {"format": 1, "grid": self.grid, "class_names": names, "pairs": pairs}

    @classmethod
    def from_dict(cls, stored: Any) -> "Guide":
        try:
            guide = StoredGuide.model_validate(stored)
        except ValidationError as error:
            first = error.errors()[0]
            place = ".".join(map(str, first["loc"])) or "the guide"
            raise ValueError(f"{place}: {first['msg']}") from None
        pairs: dict[Pair, Any] = {}
        for pair in guide.pairs:
            if pair.classes in pairs:
                raise ValueError(f"pair {pair.classes} is listed twice")
            pairs[pair.classes] = pair.mask
        return cls(guide.grid, guide.class_names, pairs)

    def save(self, path: str | Path) -> None:
        write_json(path, self.to_dict())

    @classmethod
    def load(cls, path: str | Path) -> "Guide":
        stored = read_json(path)
        try:
            return cls.from_dict(stored)
        except ValueError as error:
            raise ValueError(f"{path} is not a valid guide: {error}") from None

    def __str__(self) -> str:
        lines = []
        for (a, b), mask in self.pairs.items():
            cells = " ".join("".join("□■"[cell] for cell in row) for row in mask)
            lines.append(f"{cells}   ■ {self.class_names[a]}  □ {self.class_names[b]}")
        return "\n".join([f"Guide of {len(lines)} pairs; each mask is shown row by row", *lines])

    def _repr_html_(self) -> str:
        cards = []
        for (a, b), mask in self.pairs.items():
            cells = "<br>".join("".join("□■"[cell] for cell in row) for row in mask)
            names = (html.escape(self.class_names[c]) for c in (a, b))
            cards.append(
                '<div style="display:inline-block;margin:0 1.5em 1em 0">'
                f'<div style="font:1.5em/0.8 monospace;margin-bottom:.3em">{cells}</div>'
                "■ {}<br>□ {}</div>".format(*names)
            )
        return "".join(cards)
