"""A table of images and labels, with optional `group` and `split`, as people and tools save it."""

import csv
import io
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from augkit._data.finding import Finder
from augkit._data.listing import (
    Listing,
    Options,
    a_few,
    clean_labels,
    encode_labels,
    split_of,
    text,
)
from augkit._data.splitting import TRAIN

PATH = re.compile(r"(image|img|photo|file|f)?(file)?(path|name|id|url)?s?")
LABEL = re.compile(r"(label|class|category|choice|target|species|breed|diagnosis)(name|id|s)?|y")
FLAG, ON = re.compile(r"[01]([.,]0+)?|true|false|", re.I), ("1", "t", "T")  # one-hot cells
Columns = dict[str, list[str]]


def plain(name: str) -> str:
    return re.sub(r"[\W_]", "", name.lower())


def named(kind: re.Pattern, names: Sequence[str] | Columns, given: str | None) -> list[str]:
    if given:
        return [name for name in names if plain(name) == plain(given)]
    return [name for name in names if plain(name) and kind.fullmatch(plain(name))]


def find_header(lines: list[str], path: Path, options: Options) -> tuple[int, str]:
    """The line that names the columns, below any title, and the delimiter that it uses."""
    found = []
    for number, line in enumerate(lines[:1000]):
        for delimiter in ",;\t|":
            cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
            hits = (
                named(PATH, cells, options.path_column),
                named(LABEL, cells, options.label_column),
            )
            if sum(map(bool, cells)) > 1 and any(hits):
                found.append((not all(hits), not hits[0], number, delimiter))
    if not found:
        raise ValueError(
            f"{path} needs a header with the columns path and label, or the settings path_column "
            f"and label_column. It starts {lines[0].strip()[:80]!r}"
        )
    return min(found)[2:]


def read_columns(path: Path, options: Options) -> tuple[Columns, list[int], str, str]:
    """Each column's cells, the line on which each row starts, the delimiter and the encoding."""
    from bs4 import UnicodeDammit

    decoded = UnicodeDammit(path.read_bytes(), user_encodings=["utf-8", "windows-1252"])
    lines, rows, line = list(io.StringIO(decoded.unicode_markup, newline=None)) or [""], {}, 1
    try:
        start, delimiter = find_header(lines, path, options)
        reader = csv.reader(lines[start:], delimiter=delimiter, skipinitialspace=True)
        header, line = [cell.strip() for cell in next(reader)], start + reader.line_num + 1
        for cells in ([cell.strip() for cell in row] for row in reader):
            if any(cells[len(header) :]):
                raise ValueError(
                    f"{path}, line {line}: too many cells; quote any with {delimiter!r}"
                )
            if any(cells):
                rows[line] = cells + [""] * len(header)
            line = start + reader.line_num + 1
    except csv.Error as error:
        raise ValueError(f"{path}, line {line}: {error}. Is a quote left open there?") from None
    if not rows:
        raise ValueError(f"{path} lists no images")
    for name in filter(None, header):
        if [other.lower() for other in header].count(name.lower()) > 1 and (
            plain(name) in ("path", "label", "group", "split")
        ):
            raise ValueError(f"{path} has two columns named {name}")
    columns = {
        name or f"#{n + 1}": [row[n] for row in rows.values()] for n, name in enumerate(header)
    }
    return columns, list(rows), delimiter, decoded.original_encoding or "utf-8"


def path_column(columns: Columns, find: Finder, given: str | None, path: Path) -> str:
    """The column whose cells name image files. A bare number may do so by chance."""
    usual = named(PATH, columns, given)
    if exact := named(PATH, usual, given or "path"):
        return exact[0]

    def fit(name: str) -> tuple:
        cells = columns[name][:50]
        return sum(bool(cell and find(cell)) for cell in cells), not cells[0].isdecimal()

    others = [] if given else [name for name in columns if not LABEL.fullmatch(plain(name))]
    if not (usual or others):
        raise ValueError(
            f"{path} has no column of files among {a_few(list(columns))}: set path_column"
        )
    return max(usual + others, key=fit)


def label_cells(columns: Columns, given: str | None, path: Path) -> tuple[list[str], list[str]]:
    """Each row's label, and the columns that gave it: one, or one for each class."""
    usual = named(LABEL, columns, given or "label") or named(LABEL, columns, given)
    if not given and named(PATH, columns, "x"):  # then y is a coordinate
        usual = [name for name in usual if plain(name) != "y"]
    joint = set(zip(*(columns[name] for name in usual), strict=True))
    if len(usual) > 1 and all(len(joint) == len(set(columns[name])) for name in usual):
        usual = [min(usual, key=lambda name: columns[name][0].isdecimal())]  # a number and its name
    hot = [
        name for name, cells in columns.items() if any(cells) and all(map(FLAG.fullmatch, cells))
    ]
    marks = zip(*(columns[name] for name in hot), strict=True)
    rows = [[x for x, cell in zip(hot, row, strict=True) if cell.startswith(ON)] for row in marks]
    chosen = given or named(LABEL, usual, "label") or set(usual) - set(hot)
    if not chosen and len(hot) > 1 and max(map(len, rows)) == 1:
        return ["".join(row) for row in rows], hot
    others = [name for name in columns if not PATH.fullmatch(plain(name)) and any(columns[name])]
    if len(found := usual or ([] if given else others)) != 1:
        raise ValueError(
            f"{path}: which column holds one class for each image? It has "
            f"{a_few(list(columns)) or 'no other'}. Name it with label_column"
        )
    return columns[found[0]], found


def check_quotes(
    columns: Columns, lines: list[int], delimiter: str, find: Finder, path: Path
) -> None:
    """A cell may span lines. But if those name image files, an open quote has swallowed rows."""
    for cells in columns.values():
        for line, cell in zip(lines, cells, strict=True):
            for later in (row.split(delimiter) for row in cell.split("\n")[1:]):
                if len(later) > 1 and any(
                    find(one.strip(' "')) for one in later if one.strip(' "')
                ):
                    raise ValueError(f"{path}, line {line}: a quote opens there and is not closed")


def read_table(path: Path, options: Options) -> Listing:
    columns, lines, delimiter, encoding = read_columns(path, options)
    find = Finder(path.parent / Path(options.image_folder or "").expanduser())
    check_quotes(columns, lines, delimiter, find, path)
    free = [name for name in columns if plain(name) != plain(options.label_column or "")]
    groups, splits = (
        columns.pop(found[0]) if (found := named(PATH, free, name)) else [""] * len(lines)
        for name in ("group", "split")
    )
    cells = columns.pop(source := path_column(columns, find, options.path_column, path))
    raw, used = label_cells(columns, options.label_column, path)
    labels, kept, notes = clean_labels(raw, options.unlabelled)
    files, lost, has_splits, only = [], [], any(splits), split_of(path.stem)
    for row in kept:
        where, split = f"{path}, line {lines[row]}", split_of(splits[row])
        if not cells[row]:
            raise ValueError(f"{where}: the path is empty")
        if has_splits and split is None:
            raise ValueError(f"{where}: the split must be train, val or test, not {splits[row]!r}")
        files += (found := find(cells[row], only if split is None else split, raw[row]))
        if len(found) > 1:
            raise ValueError(
                f"{where}: {cells[row]!r} may be {a_few(found, 3, ' or ')}; set image_folder"
            )
        lost += [] if found else [f"{cells[row]} (line {lines[row]})"]
    if lost:
        raise FileNotFoundError(
            f"{path} lists files that are not under {find.folder}: {a_few(lost, 5)}. "
            "If they lie elsewhere, set image_folder"
        )
    if moved := [
        (cells[n], file)
        for n, file in zip(kept, files, strict=True)
        if not find.as_written(cells[n])
    ]:
        notes.append(
            "{:,} files found by name, such as {} at {}".format(len(moved), *map(text, moved[0]))
        )
    if [plain(name) for name in (source, *used)] != ["path", "label"]:
        notes.append(f"files from the column {source}, and classes from {a_few(used)}")
    if unused := [name for name, its in columns.items() if name not in used and any(its)]:
        notes.append(f"columns not used: {a_few(unused)}")
    notes += [f"the table was read as {encoding}"] * (encoding != "utf-8")
    given = np.array([split_of(splits[row]) or TRAIN for row in kept])
    return Listing(files, *encode_labels(labels), given, [text(groups[row]) for row in kept], notes)
