"""The course's report.html: the findings first, then every notebook as it ran."""

import re
from pathlib import Path
from typing import Any

import nbformat
from latex2mathml.converter import convert
from nbconvert import HTMLExporter
from nbformat import NotebookNode
from pygments.formatters import HtmlFormatter

from augkit._util.files import read_json, write_text
from augkit.show.report import render

WIDGET = "application/vnd.jupyter.widget-view+json"
IMAGES = ("image/png", "image/jpeg")
HEADLINES = ("05", "08", "07")  # the two searches and the comparison lead the findings
FORMULA = re.compile(r"\$\$(.+?)\$\$|\$(.+?)\$", re.DOTALL)


def write_course_report(out: Path, executed: list[Path], **about: Any) -> Path:
    exporter = HTMLExporter(template_name="basic")
    chapters = [chapter(path, out, exporter) for path in executed]
    order = {number: place for place, number in enumerate(HEADLINES)}
    headlines = sorted(
        (one for one in chapters if one["result"]["findings"]),
        key=lambda one: order.get(one["result"]["notebook"], len(order)),
    )
    style = HtmlFormatter().get_style_defs(".highlight")
    page = render("course.html", chapters=chapters, headlines=headlines, code_style=style, **about)
    write_text(out / "report.html", page)
    return out / "report.html"


def chapter(path: Path, out: Path, exporter: HTMLExporter) -> dict[str, Any]:
    notebook = without_widgets(nbformat.read(path, 4))
    body = as_html(notebook, exporter)
    return {
        "name": path.stem,
        "title": notebook.cells[0].source.splitlines()[0].lstrip("# "),
        "result": read_json(out / path.name[:2] / "result.json"),
        "figures": [f"data:{kind};base64,{data}" for kind, data in figures(notebook, "finding")],
        "html": re.sub(r'href="(\d\d-[\w-]+)\.ipynb"', r'href="#\1"', body),
    }


def as_html(notebook: NotebookNode, exporter: HTMLExporter) -> str:
    """Formulas become MathML, which a browser sets without a script or a download."""
    formulas = []

    def set_aside(match: re.Match) -> str:
        formulas.append(convert(match[1] or match[2], display="block" if match[1] else "inline"))
        return f"FORMULA{len(formulas) - 1}HERE"

    for cell in notebook.cells:
        if cell.cell_type == "markdown":
            cell.source = FORMULA.sub(set_aside, cell.source)
    body, _ = exporter.from_notebook_node(notebook)
    return re.sub(r"FORMULA(\d+)HERE", lambda match: formulas[int(match[1])], body)


def figures(notebook: NotebookNode, tag: str) -> list[tuple[str, str]]:
    """The MIME type and base64 text of each picture under the cells with this tag."""
    cells = [cell for cell in notebook.cells if tag in cell.metadata.get("tags", [])]
    bundles = [output.get("data", {}) for cell in cells for output in cell.outputs]
    return [(kind, bundle[kind]) for bundle in bundles for kind in IMAGES if kind in bundle]


def without_widgets(notebook: NotebookNode) -> NotebookNode:
    """Drop what needs a live kernel: widgets, progress bars, and the place of a live curve."""
    for cell in notebook.cells:
        if cell.cell_type == "code":
            cell.outputs = [output for output in cell.outputs if not is_live(output)]
        if "widget" in cell.metadata.get("tags", []):
            note = {"text/plain": "(Run the notebook to use the controls here.)"}
            cell.outputs = [nbformat.v4.new_output("display_data", note)]
    return notebook


def is_live(output: NotebookNode) -> bool:
    bundle = output.get("data", {})
    return WIDGET in bundle or bundle.get("text/html") == ""
