"""`augkit grade`: mark the exercises in a folder of students' notebooks, without any training."""

import ast
import csv
import io
import multiprocessing
import os
import re
import sys
from collections.abc import Iterator
from contextlib import redirect_stdout, suppress
from functools import cache
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import torch
from IPython.core.inputtransformer2 import TransformerManager

from augkit._run.predicting import as_text
from augkit._util.files import read_json
from augkit.course.pipeline import notebooks
from augkit.course.teaching import CORRECT, UNSOLVED, WRONG, marked

SECONDS = 60  # for one exercise


def code_of(path: Path) -> list[str]:
    cells = read_json(path)["cells"]
    return ["".join(cell["source"]) for cell in cells if cell["cell_type"] == "code"]


@cache
def course_cells() -> dict[str, list[str]]:
    return {path.name[:2]: code_of(path) for path in notebooks()}


def exercises(course: list[str]) -> list[str]:
    return re.findall(r"@exercise\ndef (\w+)", "\n".join(course))


def definitions(cells: list[str], course: list[str]) -> Iterator[ast.stmt]:
    """The imports of untouched cells, and all that the student's own cells define."""
    for cell in cells:
        wanted: Any = ast.Import | ast.ImportFrom
        if cell not in course:
            wanted |= ast.FunctionDef | ast.ClassDef | ast.Assign
        with suppress(SyntaxError):
            plain = TransformerManager().transform_cell(re.sub(r"\A\s*%%time\b", "", cell))
            for node in ast.parse(plain).body:
                if isinstance(node, ast.FunctionDef):
                    kept = [x for x in node.decorator_list if ast.unparse(x) != "exercise"]
                    node.decorator_list = kept
                # An assignment that needs the lesson or its data fails, so nothing is trained.
                if isinstance(node, wanted) and "Lesson(" not in ast.unparse(node):
                    yield node


def try_answer(cells: list[str], course: list[str], name: str, reply: Connection) -> None:
    torch.set_num_threads(1)
    reply.send("started")
    names: dict[str, Any] = {"__name__": "student"}
    with redirect_stdout(io.StringIO()):
        for node in definitions(cells, course):
            with suppress(Exception):
                exec(compile(ast.Module([node], []), "notebook", "exec"), names)
        missing = WRONG, "The function is missing, or its cell has a syntax error."
        if any(f"def {name}(" in cell for cell in cells if cell in course):
            missing = UNSOLVED, ""
        reply.send(marked(name, names[name]) if name in names else missing)


def mark(cells: list[str], course: list[str], name: str) -> tuple[str, str]:
    """In a process of its own, so that an endless loop or a crash costs only this exercise."""
    multiprocessing.set_forkserver_preload([__name__])  # else each would import torch anew
    inbox, reply = multiprocessing.Pipe(duplex=False)
    process = multiprocessing.Process(target=try_answer, args=(cells, course, name, reply))
    process.start()
    reply.close()
    try:
        inbox.recv()  # the student's time starts now
        return inbox.recv() if inbox.poll(SECONDS) else (WRONG, f"It ran for over {SECONDS} s.")
    except EOFError:
        return WRONG, "It ended Python."
    finally:
        process.kill()
        process.join()


def grade(folder: str | Path) -> int:
    """Write a CSV to standard output, and return how many notebooks could not be graded."""
    paths = sorted(x for x in Path(folder).expanduser().rglob("*.ipynb") if not is_litter(x))
    if not paths:
        raise ValueError(f"there is no notebook in or below {os.fspath(folder)}")
    table, failed = csv.writer(sys.stdout, lineterminator="\n"), 0
    table.writerow(["path", "notebook", "exercise", "points", "remark"])
    for path in paths:
        try:
            cells = code_of(path)
            number = re.findall(r"""Lesson\(["'](\d\d)""", "\n".join(cells))[0]
            course = course_cells()[number]
        except (ValueError, LookupError, TypeError, OSError):
            print(f"augkit: {path} is no readable notebook of the course", file=sys.stderr)
            failed += 1
            continue
        for name in exercises(course):
            outcome, hint = mark(cells, course, name)
            remark = f"{outcome} {hint}".strip()
            table.writerow(
                [as_text(str(path), "./"), number, name, int(outcome == CORRECT), remark]
            )
    return failed


def is_litter(path: Path) -> bool:
    return ".ipynb_checkpoints" in path.parts or path.name.startswith("._")
