"""A CSV of `path,label`, with optional `group` and `split`, as spreadsheets save it."""

import csv
import os
from pathlib import Path

import numpy as np

from augkit.datasets.listing import SPLIT_NAMES, Listing, a_few, encode_labels, text
from augkit.datasets.splitting import TRAIN

COLUMNS = ("path", "label", "group", "split")


def find_header(lines: list[str], path: Path) -> tuple[int, str, list[str]]:
    """The line that names the columns, below any title, and the delimiter that it uses."""
    for number, line in enumerate(lines):
        for delimiter in ",;\t|":
            cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
            header = [cell.strip().lower() for cell in cells]
            if "path" in header and "label" in header:
                if twice := [name for name in COLUMNS if header.count(name) > 1]:
                    raise ValueError(f"{path} has two columns named {twice[0]}")
                return number, delimiter, header
    raise ValueError(f"{path} needs a header with the columns path and label")


def read_rows(path: Path) -> tuple[dict[int, dict[str, str]], list[str]]:
    """The rows that are not empty, by line number, and the header."""
    try:
        lines = path.read_text(encoding="utf-8-sig").split("\n")
    except UnicodeDecodeError:
        raise ValueError(f'{path} is not UTF-8 text: save it as "CSV UTF-8"') from None
    start, delimiter, header = find_header(lines, path)
    body = (line + "\n" for line in lines[start + 1 :])
    reader = csv.reader(body, delimiter=delimiter, skipinitialspace=True)
    rows = {}
    for cells in reader:
        line, cells = start + 1 + reader.line_num, [cell.strip() for cell in cells]
        if any(cells[len(header) :]):
            raise ValueError(f"{path}, line {line}: too many cells; quote any with {delimiter!r}")
        if any(cells):
            rows[line] = dict.fromkeys(COLUMNS, "") | dict(zip(header, cells, strict=False))
    return rows, header


def find_file(table: Path, cell: str) -> str:
    """Paths count from the table's folder, and may have been written on another system."""
    path = os.path.join(table.parent, cell.replace("\\", "/"))
    return path if os.path.isfile(path) else text(path)


def read_table(path: Path) -> Listing:
    try:
        rows, header = read_rows(path)
    except csv.Error as error:
        raise ValueError(f"{path} is not valid CSV: {error}") from None
    if not rows:
        raise ValueError(f"{path} lists no images")
    has_splits = any(row["split"] for row in rows.values())
    for line, row in rows.items():
        if empty := [name for name in ("path", "label") if not row[name]]:
            raise ValueError(f"{path}, line {line}: the {empty[0]} is empty")
        if has_splits and row["split"].lower() not in SPLIT_NAMES:
            raise ValueError(
                f"{path}, line {line}: the split must be train, val or test, not {row['split']!r}"
            )
    files = {line: find_file(path, row["path"]) for line, row in rows.items()}
    if lost := [f"{file} (line {n})" for n, file in files.items() if not os.path.isfile(file)]:
        raise FileNotFoundError(f"{path} lists files that do not exist: {a_few(lost, 5)}")
    labels, names = encode_labels(np.array([text(row["label"]) for row in rows.values()]))
    splits = np.array([SPLIT_NAMES.get(row["split"].lower(), TRAIN) for row in rows.values()])
    groups = [text(row["group"]) for row in rows.values()]
    unused = [name for name in header if name and name not in COLUMNS]
    notes = [f"columns not used: {a_few(unused)}"] if unused else []
    return Listing(list(files.values()), labels, names, splits, groups, notes)
