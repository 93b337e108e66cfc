"""Every `python` block and `augkit` command in the docs runs, in order, at the smoke preset."""

import json
import re
import runpy
import shlex
from pathlib import Path

import pytest
import timm
import torch
from PIL import Image

import augkit
from augkit._run.cli import build_parser, main
from augkit._util.keys import digest
from augkit.course.claims import Claim, claims, listed, record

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
    monkeypatch.setattr(timm, "create_model", lambda name, *_, **rest: create(name, **rest))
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


@pytest.fixture
def script(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    return lambda name: runpy.run_path(str(ROOT / "benchmarks" / f"{name}.py"))


def test_the_tables_and_plots_agree_with_the_recorded_runs(script):
    tables = script("tables")
    for page in tables["PAGES"]:
        assert "<!-- end -->" in page.read_text("utf-8")
        assert tables["regenerated"](page) == page.read_text("utf-8"), "run benchmarks/tables.py"
    for path, (_, source) in tables["plots"]().items():
        with Image.open(path) as picture:
            assert picture.info["Source"] == digest(json.dumps(source, sort_keys=True)), (
                "run benchmarks/tables.py"
            )


@pytest.mark.parametrize("claim", claims().values(), ids=claims())
def test_each_claim_has_its_records_and_their_commands(claim, script):
    assert (claim.verdict == "not run") == bool(claim.command)
    assert claim.reason or claim.verdict in ("reproduced", "not run")
    cells = {cell for row in listed()["tables"][claim.table] for cell in row}
    assert {cell for _, *pair in claim.beats for cell in pair} <= cells
    runner, experiments = script("claims"), script("experiments")["EXPERIMENTS"]
    for name in runner["in_order"](claim.records()):
        assert all(record(name)[key] for key in ("commit", "hardware", "seeds", "images"))
        _, program, recorded_as, *words = runner["command_of"](name)
        if program.endswith("experiments.py"):
            assert words.pop(0).partition("=")[0] in experiments
            words.insert(0, "train")
        assert recorded_as == name and build_parser().parse_args([*words, "--out", name])


def test_a_claim_needs_its_whole_interval_above_zero(monkeypatch):
    runs = {"base": [0.5, 0.6, 0.7], "steady": [0.51, 0.611, 0.712], "lucky": [0.5, 0.6, 0.9]}
    sizes = {"test": 10**6}
    monkeypatch.setattr("augkit.course.claims.record", lambda name: {"images": sizes})
    monkeypatch.setattr("augkit.course.claims.by_seed", lambda cell: runs.get(cell, []))
    verdicts = [
        Claim("", "", "", "", [["", ours, "base"]], margin).verdict
        for ours, margin in [("steady", 0), ("steady", 0.02), ("lucky", 0), ("absent", 0)]
    ]
    assert verdicts == ["reproduced", "contradicted", "inconclusive", "not run"]
    sizes["test"] = 1000  # too few images to show a gain of one point
    assert Claim("", "", "", "", [["", "steady", "base"]]).verdict == "inconclusive"


def test_the_api_page_names_all_that_is_public():
    page = (ROOT / "docs" / "api.md").read_text("utf-8")
    assert [name for name in augkit.__all__ if f"`{name}" not in page] == []
