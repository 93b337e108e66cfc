"""The pipeline, on notebooks that take no time."""

import json
import sys

import nbformat
import pytest
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook, new_output
from refresh import COLAB_CELL, for_reading

import augkit
from augkit._run.cli import main
from augkit.course import pipeline
from augkit.course.report import WIDGET

WORK = """\
import json, pathlib, sys
folder = pathlib.Path(out, number)
folder.mkdir(exist_ok=True)
with open(folder / "runs", "a") as runs:
    runs.write("x")
result = {"notebook": number, "findings": [f"<b>seed {seed}"]}
(folder / "result.json").write_text(json.dumps(result | {"python": sys.executable}))
"""


@pytest.fixture
def course(tmp_path, monkeypatch, arrays):
    def write(number, last="pass"):
        parameters = "preset = 0\ndata = 0\nseed = 0\nout = 0\noverrides = 0"
        cells = [
            new_markdown_cell(f"# Lesson {number}"),
            new_code_cell(parameters, metadata={"tags": ["parameters"]}),
            new_code_cell(f"number = '{number}'\n{WORK}"),
            new_code_cell(last),
        ]
        kernel = {"name": "not-installed", "language": "python", "display_name": "Gone"}
        notebook = new_notebook(cells=cells, metadata={"kernelspec": kernel})
        nbformat.write(notebook, tmp_path / f"{number}-lesson.ipynb")

    monkeypatch.setattr(pipeline, "notebooks", lambda: sorted(tmp_path.glob("*.ipynb")))
    monkeypatch.setattr("augkit._data.loading.drawn_signs", lambda: arrays)
    write("00"), write("01")
    return write


def runs(out):
    return [len(path.read_text()) for path in sorted(out.glob("*/runs"))]


def test_a_failure_names_its_cell_and_the_next_run_carries_on(course, tmp_path, capsys):
    out = tmp_path / "an {odd} ñame"
    course("01", "1 / 0")
    assert main(["reproduce", "--out", str(out)]) == 1
    assert "01-lesson failed in cell [4], which starts `1 / 0`: Zero" in capsys.readouterr().err
    assert not (out / "report.html").exists()

    course("01")
    assert "&lt;b&gt;seed 0" in augkit.reproduce(out).read_text("utf-8")
    assert runs(out) == [1, 2]
    assert json.loads((out / "00" / "result.json").read_bytes())["python"] == sys.executable


def test_a_changed_setting_leaves_nothing_stale_in_the_report(course, tmp_path):
    augkit.reproduce(tmp_path / "out")
    page = augkit.reproduce(tmp_path / "out", only=1, seed=5).read_text("utf-8")
    assert "&gt;seed 5" in page and "&gt;seed 0" not in page
    assert "Not run with these settings: 00-lesson" in page


def test_a_notebook_runs_again_once_an_earlier_one_hands_on_something_new(course, tmp_path):
    out = tmp_path / "out"
    course("00", "(folder / 'policy.json').write_text('{}')")
    augkit.reproduce(out, only="01")
    augkit.reproduce(out)
    assert runs(out) == [1, 2]


def test_a_dead_kernel_is_named(course, tmp_path):
    course("00", "import os; os._exit(1)")
    with pytest.raises(ValueError, match=r"00-lesson failed in cell \[4\].*kernel died"):
        augkit.reproduce(tmp_path / "out")


@pytest.mark.parametrize(
    "wrong, message",
    [({"only": ["42"]}, "no notebook 42"), ({"epoch": 1}, "epochs"), ({"data": [1]}, "npz")],
)
def test_bad_input_is_refused_before_anything_is_written(tmp_path, wrong, message):
    with pytest.raises(ValueError, match=message):
        augkit.reproduce(tmp_path / "out", **wrong)
    assert not (tmp_path / "out").exists()


def test_a_searchs_report_is_not_overwritten(tmp_path):
    (tmp_path / "run.json").write_text("{}")
    with pytest.raises(ValueError, match="another command"):
        augkit.reproduce(tmp_path)


def test_copying_the_course_keeps_a_readers_edits(tmp_path):
    assert f"Copied {len(pipeline.notebooks())}" in augkit.copy_course(tmp_path)
    edited, deleted, *_ = sorted(tmp_path.iterdir())
    edited.write_text("mine")
    deleted.unlink()
    assert "Copied 1 notebook " in augkit.copy_course(tmp_path)
    assert edited.read_text() == "mine"
    assert deleted.read_bytes() == pipeline.notebooks()[1].read_bytes()


def test_a_refreshed_notebook_keeps_only_what_a_reader_needs():
    outputs = [
        new_output("stream", name="stdout", text="a"),
        new_output("stream", name="stderr", text="/home/me/x.py: a warning"),
        new_output("display_data", {WIDGET: {"model_id": "1"}, "text/plain": "0%"}),
        new_output("stream", name="stdout", text="b"),
    ]
    cells = [
        new_code_cell("an old Colab cell"),
        new_code_cell("out = '/home/me'", metadata={"tags": ["injected-parameters"]}),
        new_code_cell("work()", outputs=outputs, metadata={"papermill": {}}, execution_count=3),
    ]
    stored = for_reading(new_notebook(cells=cells, metadata={"papermill": {"out": "/home/me"}}))
    assert [cell.source for cell in stored.cells] == [COLAB_CELL, "work()"]
    assert [output.text for output in stored.cells[1].outputs] == ["ab"]
    assert not any(word in nbformat.writes(stored) for word in ("/home", "papermill"))
