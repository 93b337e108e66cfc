"""The image file that a table's cell means, also if the table was written on another machine."""

import os
import re
from collections import defaultdict
from functools import cached_property
from pathlib import Path
from urllib.parse import unquote

from augkit._data.folders import SUFFIXES, walk
from augkit._data.listing import as_number, label_text, split_of


def parts_of(path: str) -> tuple[str, ...]:
    parts = path.replace("\\", "/").casefold().split("/")
    return tuple(label_text(part) for part in parts if part not in ("", ".", ".."))


class Finder:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def as_written(self, cell: str) -> str | None:
        path = os.path.join(self.folder, cell.replace("\\", "/"))
        return path if os.path.isfile(path) else None

    @cached_property
    def index(self) -> tuple[dict[tuple[str, ...], list[str]], set[str]]:
        """The images by each ending of their paths, suffix or not; and the folders' names."""
        endings, folders = defaultdict(list), set()
        for above, path in walk(str(self.folder)):
            if path.lower().endswith(SUFFIXES):
                *parents, name = parts_of("/".join([*above, os.path.basename(path)]))
                folders.update(parents)
                for start in range(len(parents) + 1):
                    for last in dict.fromkeys(
                        (name, stem := name.rpartition(".")[0], as_number(stem))
                    ):
                        endings[*parents[start:], last].append(path)
        return endings, folders

    def __call__(self, cell: str, split: int | None = None, label: str = "") -> list[str]:
        """The files whose paths end most like the cell. Its split or its label may break a tie."""
        if path := self.as_written(cell):
            return [path]
        (endings, folders), parts = self.index, parts_of(cell)
        if parts and parts[-1:] not in endings:  # Label Studio adds a prefix, and escapes names
            *parents, name = parts_of(re.sub(r".*\?d=", "", unquote(cell))) or parts
            parts = *parents, as_number(re.sub(r"^[0-9a-f]{8}-", "", name))
        start = next((n for n in range(len(parts)) if parts[n:] in endings), None)
        if start is None:
            return []
        found = endings[parts[start:]]
        if start and parts[start - 1] in folders:  # cat/1.jpg is missing, and is not dog/1.jpg
            found = [path for path in found if len(self.inside(path)) == len(parts) - start]
        if split is not None and any(split_of(name) == split for name in folders):
            # train/5.jpg is missing, and is not test/5.jpg
            found = [x for x in found if {*map(split_of, self.inside(x)[:-1])} <= {None, split}]
        for fits in (
            lambda name: split is not None and split_of(name) == split,
            lambda name: name == label.casefold(),
        ):
            if len(found) > 1:
                found = [path for path in found if any(map(fits, self.inside(path)[:-1]))] or found
        return found

    def inside(self, path: str) -> tuple[str, ...]:
        return parts_of(os.path.relpath(path, self.folder))
