"""augkit away from its checkout, and the run folders that a release wrote."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import augkit

ROOT = Path(__file__).parents[1]
STORED = ROOT / "tests" / "fixtures" / "runs-1"


def run(*command, **how):
    done = subprocess.run(command, capture_output=True, text=True, **how)
    assert done.returncode == 0, done.stderr[-3000:]
    return done.stdout


def test_installed_from_a_git_url_the_course_runs_anywhere(tmp_path):
    """pip builds a wheel from the URL and installs that, so this tries the wheel too."""
    source, site, home = (tmp_path / name for name in ("source", "site", "my home"))
    for name in ("augkit", "notebooks", "data"):
        shutil.copytree(ROOT / name, source / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, source)
    git = ["git", "-C", source, "-c", "user.name=test", "-c", "user.email=test@example.com"]
    for step in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "-m", "All"]):
        run(*git, *step)
    alone = ["--no-deps", "--no-build-isolation", "--no-index", "--no-cache-dir", "--target", site]
    run(sys.executable, "-m", "pip", "install", *alone, f"git+{source.as_uri()}")
    shutil.rmtree(source / "augkit")
    home.mkdir()

    def python(*arguments):
        return run(sys.executable, *arguments, cwd=home, env=os.environ | {"PYTHONPATH": str(site)})

    assert str(site) in python("-c", "import augkit; print(augkit.__file__)")
    python("-m", "augkit", "reproduce", "--out", "run", "--preset", "smoke", "--only", "00", "10")
    assert "not reproduced" in (home / "run" / "report.html").read_text("utf-8")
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
