"""`python tools/refresh.py`: rerun the course, and rewrite what a checkout keeps of it.

That is each notebook's outputs and Colab cell, the recorded runs and the README's picture.
"""

import argparse
import base64
import io
import shutil
from pathlib import Path

import nbformat
from nbformat import NotebookNode
from PIL import Image

from augkit._util.files import PACKAGE, bundled
from augkit.course.pipeline import chosen, executed, reproduce
from augkit.course.report import figures, without_widgets

ADDRESS = ""  # what Colab hands to `pip install`, once the project has a public address
COLAB_CELL = f"""\
# On Colab this installs augkit. Anywhere else it does nothing.
import subprocess
import sys
from glob import glob
from importlib.util import find_spec

ADDRESS = "{ADDRESS}"  # a pip address of augkit. Left empty, Colab asks you to upload the wheel

if "google.colab" in sys.modules and not find_spec("augkit"):
    from google.colab import files

    wanted = ADDRESS or max(glob("augkit-*.whl") or files.upload())
    subprocess.run([sys.executable, "-m", "pip", "install", "--quiet", wanted], check=True)"""
RECORDED = {"05": ["policy.json", "random-policy.json"], "07": ["guide.json"]}
KERNEL = {"display_name": "Python 3", "language": "python", "name": "python3"}


def for_reading(notebook: NotebookNode) -> NotebookNode:
    """An executed notebook without papermill's traces, progress bars or warnings."""
    cells = without_widgets(notebook).cells
    cells = [cell for cell in cells if "injected-parameters" not in cell.metadata.get("tags", [])]
    for cell in cells:
        cell.metadata = {"tags": cell.metadata.tags} if cell.metadata.get("tags") else {}
    code = [cell for cell in cells if cell.cell_type == "code"]
    code[0].source = COLAB_CELL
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
            image.save(PACKAGE.parent / "docs" / "images" / "course.png", optimize=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default="runs/refresh", help="the run's folder")
    parser.add_argument("--only", nargs="+", metavar="NN", help="notebooks, by number")
    refresh(**vars(parser.parse_args()))
