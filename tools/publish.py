"""`make site`: the course and the manual as a static site, from the notebooks' stored outputs."""

import argparse
import json
import re
import shutil
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import nbformat
from sphinx.cmd.build import build_main

ROOT = Path(__file__).parents[1]
BRANCH = "gh-pages"  # where the workflow puts the site, and so where Colab finds the notebooks
BADGE = "https://colab.research.google.com/assets/colab-badge.svg"
CONFIG = {
    "project": "augkit",
    "author": "the augkit authors",
    "extensions": ["myst_nb"],
    "html_theme": "sphinx_book_theme",
    "html_title": "augkit",
    "nb_execution_mode": "off",
    "myst_enable_extensions": ["dollarmath"],
    "myst_heading_anchors": 3,
}


def for_colab(path: Path, repository: str) -> nbformat.NotebookNode:
    """The notebook with a first cell that installs by itself, and for GitHub a button."""
    notebook = nbformat.read(path, 4)
    title, install = notebook.cells[:2]
    filled = f"REPOSITORY = {json.dumps(repository)}"
    install.source = install.source.replace('REPOSITORY = ""', filled)
    install.metadata["tags"] = ["remove-cell"]  # from the page, not from the notebook
    if match := re.fullmatch(r"https://github.com/([\w.-]+/[\w.-]+?)(\.git)?/?", repository):
        link = f"https://colab.research.google.com/github/{match[1]}/blob/{BRANCH}/notebooks"
        button = f"[![Open in Colab]({BADGE})]({link}/{path.name})"
        title.source = title.source.replace("\n", f"\n\n{button}\n", 1)
    return notebook


def contents(source: Path) -> str:
    """The side bar. The manual's pages come in the README's order."""
    course = [f"notebooks/{path.stem}" for path in sorted(source.glob("notebooks/*.ipynb"))]
    readme = (ROOT / "README.md").read_text("utf-8").partition("## Docs")[2]
    manual = [*re.findall(r"\((docs/[\w-]+)\.md\)", readme), "CHANGELOG"]
    parts = {"The course": course, "The manual": [*manual, "data/README", "data/recorded/README"]}
    return "".join(
        "\n".join(["\n```{toctree}", ":hidden:", f":caption: {caption}", *pages, "```\n"])
        for caption, pages in parts.items()
    )


def publish(out: Path, repository: str = "") -> int:
    with TemporaryDirectory() as folder:
        source = Path(folder)
        shutil.copytree(ROOT / "docs", source / "docs")
        for name in ("CHANGELOG.md", "data/README.md", "data/recorded/README.md"):
            (source / name).parent.mkdir(exist_ok=True)
            shutil.copy(ROOT / name, source / name)
        (source / "notebooks").mkdir()
        for path in ROOT.glob("notebooks/*.ipynb"):
            nbformat.write(for_colab(path, repository), source / "notebooks" / path.name)
        readme = (ROOT / "README.md").read_text("utf-8")
        (source / "index.md").write_text(readme + contents(source), "utf-8")
        for page in source.glob("docs/*.md"):
            page.write_text(page.read_text("utf-8").replace("../README.md", "../index.md"), "utf-8")
        (source / "conf.py").write_text(f"globals().update({CONFIG!r})")
        failed = build_main(["-qW", "-d", f"{folder}/.cache/doctrees", folder, str(out)])
        shutil.copytree(source / "notebooks", out / "notebooks", dirs_exist_ok=True)
    (out / ".nojekyll").touch()  # else GitHub hides the folders that start with _
    return failed


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default="site")
    parser.add_argument("--repository", default="", help="the public git URL, for Colab")
    sys.exit(publish(**vars(parser.parse_args())))
