"""Getting to the course: the site, and Colab's first cell."""

import sys
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import Mock

import nbformat
from publish import publish
from refresh import COLAB_CELL

from augkit.course import pipeline


def test_the_site_has_each_notebook_with_its_pictures_and_its_colab_button(tmp_path):
    assert publish(tmp_path, "https://github.com/owner/augkit.git") == 0
    for path in pipeline.notebooks():
        page = (tmp_path / "notebooks" / f"{path.stem}.html").read_text("utf-8")
        assert f"github/owner/augkit/blob/gh-pages/notebooks/{path.name}" in page
        assert "_images/" in page and 'class="math' in page
        first_cell = nbformat.read(tmp_path / "notebooks" / path.name, 4).cells[1].source
        assert 'REPOSITORY = "https://github.com/owner/augkit.git"' in first_cell
    assert (tmp_path / "docs" / "teaching.html").exists()


def test_an_uploaded_wheel_is_renamed_and_kept_on_drive(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("subprocess.run", pip := Mock())
    monkeypatch.setattr("importlib.util.find_spec", lambda name: None)
    cell = COLAB_CELL.replace("/content/drive", "drive")
    exec(cell, {})
    assert not pip.called

    files = Mock(**{"upload.return_value": {"augkit-0.1-py3-none-any (1).whl": b"wheel"}})
    drive = SimpleNamespace(mount=lambda path: Path(path, "MyDrive").mkdir(parents=True))
    monkeypatch.setitem(sys.modules, "google.colab", SimpleNamespace(files=files, drive=drive))
    exec(cell, {}), exec(cell, {})
    kept = Path("drive/MyDrive/augkit-0.1-py3-none-any.whl")
    assert [call.args[0][-1] for call in pip.call_args_list] == [kept, kept]
    assert kept.read_bytes() == b"wheel" and files.upload.call_count == 1
