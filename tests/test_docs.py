"""Every `python` block and `augkit` command in the docs runs, in order, at the smoke preset."""

import re
import shlex
from pathlib import Path

import pytest
import timm
import torch
from PIL import Image

import augkit
from augkit._run.cli import build_parser, main

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"```(python|sh)\n(.*?)```", re.DOTALL)
# The course's own tests run its page, and `reproduce`.
RUN = [page for page in PAGES if BLOCK.search(page.read_text("utf-8")) and page.stem != "course"]


@pytest.fixture
def readers_folder(tmp_path, monkeypatch, arrays):
    monkeypatch.chdir(tmp_path)
    for n, (image, label) in enumerate(zip(arrays["x_train"], arrays["y_train"], strict=True)):
        (folder := tmp_path / "photos" / arrays["class_names"][label]).mkdir(
            exist_ok=True, parents=True
        )
        Image.fromarray(image).save(folder / f"{n}.png")
    of, create = augkit.Settings.of, timm.create_model
    monkeypatch.setattr(
        augkit.Settings, "of", lambda *_, **given: of(**given | {"preset": "smoke"})
    )

    def tiny(name, *_, **rest):
        assert timm.is_model(name)
        return create("test_resnet", **rest)

    monkeypatch.setattr(timm, "create_model", tiny)
    yield
    augkit.ops.OPS.pop("Darken", None)


@pytest.mark.parametrize("page", RUN, ids=lambda page: page.name)
def test_the_page_runs(page, readers_folder):
    names = {"images": torch.zeros(2, 3, 8, 8), "labels": torch.arange(2), "__name__": "docs"}
    for language, block in BLOCK.findall(page.read_text("utf-8")):
        if language == "python":
            exec(block, names)
        for line in re.findall(r"^augkit (.*)", block * (language == "sh"), re.MULTILINE):
            words = shlex.split(line, comments=True)
            assert build_parser().parse_args(words) if words[0] == "reproduce" else main(words) == 0


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]


def test_the_api_page_names_all_that_is_public():
    page = (ROOT / "docs" / "api.md").read_text("utf-8")
    assert [name for name in augkit.__all__ if f"`{name}" not in page] == []
