"""`python tools/refresh.py`: rerun the course, and rewrite what a checkout keeps of it.

That is each notebook's outputs, Colab cell and folded solutions, the recorded runs and the README's
picture.
"""

import argparse
import ast
import base64
import inspect
import io
import re
import shutil
from itertools import pairwise
from pathlib import Path

import nbformat
from nbformat import NotebookNode
from PIL import Image

from augkit._util.files import PACKAGE, bundled
from augkit.course import solutions
from augkit.course.pipeline import chosen, executed, reproduce
from augkit.course.report import figures, without_widgets

COLAB_CELL = Path(__file__).with_name("colab.py.txt").read_text("utf-8").strip()
RECORDED = {"05": ["policy.json", "random-policy.json"], "07": ["guide.json"]}
KERNEL = {"display_name": "Python 3", "language": "python", "name": "python3"}


def folded(exercise: str) -> str:
    """The solution under the exercise's own first line, so that it can be pasted over it."""
    ((head, name),) = re.findall(r"(@exercise\ndef (\w+).*?:)\n", exercise, re.DOTALL)
    text = inspect.getsource(getattr(solutions, name))
    first = ast.parse(text).body[0].body[0].lineno  # type: ignore[attr-defined]
    body = "\n".join(text.splitlines()[first - 1 :])
    return f"<details><summary>Solution</summary>\n\n```python\n{head}\n{body}\n```\n\n</details>"


def for_reading(notebook: NotebookNode) -> NotebookNode:
    """An executed notebook without papermill's traces, progress bars or warnings."""
    cells = without_widgets(notebook).cells
    cells = [cell for cell in cells if "injected-parameters" not in cell.metadata.get("tags", [])]
    for cell in cells:
        cell.metadata = {"tags": cell.metadata.tags} if cell.metadata.get("tags") else {}
    code = [cell for cell in cells if cell.cell_type == "code"]
    code[0].source = COLAB_CELL
    code[0].metadata = {"cellView": "form", "jupyter": {"source_hidden": True}}
    for before, cell in pairwise(cells):
        if "solution" in cell.metadata.get("tags", []):
            cell.source = folded(before.source)
    for count, cell in enumerate(code, 1):
        cell.execution_count, cell.outputs = count, joined(cell.outputs)
        for output in cell.outputs:
            if "execution_count" in output:
                output.execution_count = count
    metadata = {"kernelspec": KERNEL, "language_info": {"name": "python"}}
    return nbformat.v4.new_notebook(cells=cells, metadata=metadata)


def joined(outputs: list[NotebookNode]) -> list[NotebookNode]:
    """Printed text in one piece. stderr goes, since warnings name this machine's paths."""
    kept: list[NotebookNode] = []
    for output in outputs:
        if kept and kept[-1].get("name") == output.get("name") == "stdout":
            kept[-1].text += output.text
        elif output.get("name") != "stderr":
            kept.append(output)
    return kept


def refresh(out: Path, only: list[str] | None = None) -> None:
    reproduce(out, only=only, preset="quick")
    for path in chosen(only):
        if (number := path.name[:2]) in RECORDED:
            for name in [*RECORDED[number], "result.json"]:
                shutil.copyfile(out / number / name, bundled("data") / "recorded" / number / name)
        notebook = for_reading(nbformat.read(executed(out, path), 4))
        nbformat.write(notebook, path)
        for _, picture in figures(notebook, "readme"):
            image = Image.open(io.BytesIO(base64.b64decode(picture)))
            image.convert("RGB").save(
                PACKAGE.parent / "docs" / "images" / "course.png", optimize=True
            )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default="runs/refresh", help="the run's folder")
    parser.add_argument("--only", nargs="+", metavar="NN", help="notebooks, by number")
    refresh(**vars(parser.parse_args()))
