"""augkit away from its checkout, and the run folders that a release wrote."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from publish import for_colab

import augkit

ROOT = Path(__file__).parents[1]
STORED = ROOT / "tests" / "fixtures" / "runs-1"
ON_COLAB = """import importlib.util, sys
sys.modules["google.colab"], importlib.util.find_spec = sys, lambda name: None
"""


def run(*command, **how):
    done = subprocess.run(command, capture_output=True, text=True, **how)
    assert done.returncode == 0, done.stderr[-3000:]
    return done.stdout


def files_in(folder):
    return {path.relative_to(folder) for path in folder.rglob("*") if path.is_file()}


def test_installed_from_a_git_url_the_course_runs_anywhere(npz, tmp_path):
    """Colab's cell has pip build a wheel from the URL, so this tries the wheel too."""
    source, site, home = (tmp_path / name for name in ("source", "site", "my home"))
    for name in ("augkit", "notebooks", "data"):
        shutil.copytree(ROOT / name, source / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, source)
    git = ["git", "-C", source, "-c", "user.name=test", "-c", "user.email=test@example.com"]
    for step in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "-m", "All"]):
        run(*git, *step)
    alone = {"PIP_NO_DEPS": "1", "PIP_NO_BUILD_ISOLATION": "0", "PIP_NO_INDEX": "1"}
    alone |= {"PIP_NO_CACHE_DIR": "1", "PIP_TARGET": str(site)}
    first_cell = for_colab(ROOT / "notebooks/00-tour.ipynb", source.as_uri()).cells[1].source
    run(sys.executable, "-c", ON_COLAB + first_cell, cwd=tmp_path, env=os.environ | alone)
    for name in ("notebooks", "data"):
        assert files_in(site / "augkit" / name) == files_in(source / name)
    shutil.rmtree(source / "augkit")
    home.mkdir()

    def python(*arguments):
        return run(sys.executable, *arguments, cwd=home, env=os.environ | {"PYTHONPATH": str(site)})

    assert str(site) in python("-c", "import augkit; print(augkit.__file__)")
    python("-m", "augkit", "reproduce", "--out=run", "--preset=smoke", "--only=00", f"--data={npz}")
    assert 'id="00-tour"' in (home / "run" / "report.html").read_text("utf-8")
    python("-m", "augkit", "course", "course")
    assert len(list(home.glob("course/*.ipynb"))) == len(list(ROOT.glob("notebooks/*.ipynb")))


@pytest.mark.parametrize("command", ["search", "evolve", "train"])
def test_a_run_folder_of_format_1_opens_whole(command):
    result = augkit.Result(STORED / command)
    assert result["command"] == json.loads((result.out / "run.json").read_bytes())["command"]
    with pytest.warns(FutureWarning, match="hardness"):
        assert augkit.Settings.of(**result["settings"]).preset == "smoke"
    assert ("Accuracy" if command == "train" else "Verdict") in str(result)
    if command == "search":
        tried = [augkit.Policy.from_dict(line["policy"]) for line in result.history]
        assert set(result.policy.sub_policies) <= set(augkit.Policy.join(tried).sub_policies)
    if command == "evolve":
        assert list(map(list, result.guide.pairs)) == result.history[-1]["pairs"]


def test_the_call_that_made_a_released_run_still_finds_it(data, tmp_path):
    shutil.copytree(STORED / "train", tmp_path, dirs_exist_ok=True)
    stored = json.loads((tmp_path / "run.json").read_bytes())
    (tmp_path / "run.json").write_text(
        json.dumps(stored | {"data": data.fingerprint, "tune_lr": 0.008})
    )
    call = {"preset": "smoke", "flip": False, "seeds": 2, "verdict": True}
    call |= {"candidates": 2, "finalists": 1, "keep": 1}
    assert augkit.train(data, tmp_path, **call).summary == augkit.Result(STORED / "train").summary
    for other, cause in [({"model": "fast"}, "model was 'small'"), ({"seeds": 1}, "seeds was 2")]:
        with pytest.raises(ValueError, match=cause):
            augkit.train(data, tmp_path, **call | other)
