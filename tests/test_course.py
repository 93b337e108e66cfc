"""The real notebooks: how they are stored, and that they run."""

import json
import re
import subprocess
import sys
from pathlib import Path

import nbformat
import pytest
from forking import ForkedKernel
from refresh import COLAB_CELL, folded

import augkit
from augkit.course import pipeline

NOTEBOOKS = pipeline.notebooks()
DRAW_ONCE = """import functools, augkit._data.loading as loading
loading.drawn_signs = functools.cache(loading.drawn_signs)"""
each_notebook = pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)


@pytest.fixture(autouse=True)
def forked_kernels(monkeypatch):
    """Each notebook still gets a process of its own. test_install.py starts one the usual way."""
    monkeypatch.setattr("jupyter_client.provisioning.local_provisioner.launch_kernel", ForkedKernel)


def tagged(notebook, tag):
    return [cell for cell in notebook.cells if tag in cell.metadata.get("tags", [])]


def printed(cell):
    return "".join(output.get("text", "") for output in cell.outputs)


def with_solutions(path):
    """After each folded solution, a cell that holds it, as a reader would paste it."""
    notebook, cells = nbformat.read(path, 4), []
    for cell in notebook.cells:
        cells.append(cell)
        if cell in tagged(notebook, "solution"):
            solution = re.search(r"```python\n(.*?)```", cell.source, re.DOTALL)[1]
            cells.append(nbformat.v4.new_code_cell(solution, metadata={"tags": ["solved"]}))
    notebook.cells = cells
    return notebook


def marks(notebook, tag):
    return {printed(cell).partition("\n")[0] for cell in tagged(notebook, tag)}


def test_the_course_is_numbered_without_gaps():
    assert [path.name[:2] for path in NOTEBOOKS] == [f"{n:02}" for n in range(11)]


@each_notebook
def test_a_stored_notebook_reads_well_without_running(path):
    notebook, text = nbformat.read(path, 4), path.read_text("utf-8")
    nbformat.validate(notebook)
    code = [cell for cell in notebook.cells if cell.cell_type == "code"]
    assert code[0].source == COLAB_CELL and tagged(notebook, "parameters") == [code[1]]
    assert [cell.execution_count for cell in code] == list(range(1, len(code) + 1))
    assert "Preset quick" in printed(code[2]) and "signs-drawn" in printed(code[2])
    assert re.search(r'"image/(png|jpeg)"', text) and path.stat().st_size < 1_000_000
    assert not re.search(r'[" ]/(home|root|tmp|work|Users)/|step/s|widget-view|"stderr"', text)
    solutions = [cell.source for cell in tagged(notebook, "solution")]
    assert solutions == [folded(cell.source) for cell in tagged(notebook, "exercise")]
    parts = ["**Goals.**", "diagram(", "$$", "**Conclusion.**", "## Recap", "## Further reading"]
    assert [part for part in parts if part not in text] == []
    assert all(cell.outputs for cell in tagged(notebook, "nbval-check-output"))
    assert all((path.parent / name).exists() for name in re.findall(r"\]\((\S+?\.ipynb)\)", text))


def test_reproduce_runs_every_notebook_and_solution_on_other_data(npz, tmp_path, monkeypatch):
    solved = [tmp_path / path.name for path in NOTEBOOKS]
    for path, copy in zip(NOTEBOOKS, solved, strict=True):
        nbformat.write(with_solutions(path), copy)
    monkeypatch.setattr(pipeline, "notebooks", lambda: solved)
    out = tmp_path / "out"
    page = augkit.reproduce(out, npz, preset="smoke", seed=3, seeds=2).read_text("utf-8")

    for path in NOTEBOOKS:
        notebook = nbformat.read(out / "executed" / path.name, 4)
        if path != NOTEBOOKS[0]:
            assert marks(notebook, "exercise") == {"Not solved yet."}
            assert marks(notebook, "solved") == {"Correct."}, path.name
        result = json.loads((out / path.name[:2] / "result.json").read_bytes())
        assert (result["settings"]["seed"], result["settings"]["seeds"]) == (3, 2)
        assert f'id="{path.stem}"' in page
    assert "Using your run of notebook 05" in page and "RECORDED run stands in" not in page
    assert page.index("<img") < page.index("− no policy") < page.index("The notebooks, as they ran")
    assert not re.findall(r'src="(?!data:)[^"]*', page) and "<script" not in page
    assert "<math" in page and "$$" not in page


def test_the_comparison_runs_alone_on_classes_that_no_recorded_guide_has(npz, tmp_path):
    page = augkit.reproduce(tmp_path, npz, only=["08"], preset="smoke").read_text("utf-8")
    findings = page[: page.index("The notebooks, as they ran")]
    assert "RECORDED run stands in for notebook 05" in findings
    assert "for notebook 07" not in findings and list(tmp_path.glob("stages/evolve-*/guide.json"))


def test_nbval_finds_the_stored_facts_in_each_notebook_run_alone(tmp_path, monkeypatch):
    """Each starts with no names, in an empty folder. To save time they share a kernel."""
    monkeypatch.setenv("AUGKIT_PRESET", "smoke")
    joined = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(DRAW_ONCE)])
    for path in NOTEBOOKS:
        (folder := tmp_path / path.stem).mkdir()
        afresh = f"import os; os.chdir({str(folder)!r})\n%reset -f"
        joined.cells += [nbformat.v4.new_code_cell(afresh), *nbformat.read(path, 4).cells]
    wrong = nbformat.v4.new_code_cell("print(1 + 1)", metadata={"tags": ["nbval-check-output"]})
    wrong.outputs = [nbformat.v4.new_output("stream", text="a wrong fact")]
    wrong.execution_count = 1
    joined.cells.append(wrong)  # the run must get this far, and fail here
    for number, cell in enumerate(joined.cells):
        cell.id = str(number)
    nbformat.write(joined, tmp_path / "joined.ipynb")
    command = [sys.executable, "-m", "pytest", "-x", "--nbval-lax", "--nbval-current-env"]
    run = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert run.returncode == 1 and "a wrong fact" in run.stdout, run.stdout[-3000:]
    for path in NOTEBOOKS:
        result = tmp_path / path.stem / "runs/course" / path.name[:2] / "result.json"
        assert json.loads(result.read_bytes())["settings"]["preset"] == "smoke"


def test_the_sweep_in_the_docs_collects_one_table(npz, tmp_path, monkeypatch):
    page = (Path(__file__).parents[1] / "docs" / "course.md").read_text("utf-8")
    (sweep,) = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    monkeypatch.setenv("AUGKIT_PRESET", "smoke")
    monkeypatch.chdir(tmp_path)
    sweep = sweep.replace("(2, 4)", "(2,)")  # 4 is the default, and each run starts a kernel
    exec(sweep.replace("parameters = {", f"parameters = {{'data': {npz!r}, "), names := {})
    assert len(set(names["table"][2])) == 2
    assert (names["result"]["settings"]["grid"], names["result"]["settings"]["seed"]) == (2, 1)
