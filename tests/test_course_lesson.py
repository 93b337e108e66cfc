"""What notebooks stand on: parameters, stages, earlier results and twins."""

import sys
from unittest.mock import Mock

import pytest
import torch

import augkit
from augkit.course import Contest, Lesson, source
from augkit.course import lesson as lessons
from augkit.ppo import clipped_objective


@pytest.fixture
def begin(data, tmp_path):
    def begin(number="05", **papermill):
        names = {"preset": "smoke", "data": data, "seed": 0, "out": tmp_path, "drive": False}
        cell = "# Parameters\n" + "".join(f"{name} = ...\n" for name in papermill)
        return Lesson(number, names | {"overrides": {"flip": False}, "In": [cell]} | papermill)

    return begin


def test_parameters_that_arrive_as_text_are_read_as_meant(begin):
    settings = begin(seed="7", drive="false", overrides='{"grid": 2}', flip="false").settings
    assert (settings.seed, settings.grid, settings.flip, settings.ops) == (7, 2, False, ("all",))


@pytest.mark.parametrize(
    "wrong", [{"prest": "gpu"}, {"overrides": {"epoch": 1}}, {"overrides": "{"}, {"seed": "x"}]
)
def test_a_wrong_parameter_stops_the_run_at_once(begin, tmp_path, wrong):
    with pytest.raises(ValueError, match=r"prest|'epoch'|overrides=|seed="):
        begin(**wrong)
    assert not list(tmp_path.iterdir())


def test_a_limit_caps_the_preset_and_yields_to_the_reader(begin):
    quick, smoke, gpu = begin(preset="quick"), begin(), begin(preset="gpu")
    assert quick.options(candidates=20)["candidates"] == 20
    assert quick.options(max_train=50)["max_train"] == 50
    assert smoke.options(candidates=20)["candidates"] == smoke.settings.candidates < 20
    assert gpu.settings.max_steps > 500 == quick.settings.max_steps
    assert begin(preset="quick", epochs=999).settings.max_steps is None
    assert "max_steps" not in begin(epochs=999).options(max_steps=20)
    assert begin(candidates=999).options(candidates=20)["candidates"] == 999


def test_a_stage_is_reused_until_its_code_or_inputs_change(begin, capsys):
    notebook = {"__name__": "__main__"}

    def run(cell, **parameters):
        exec(cell, notebook)
        lesson = begin(**parameters)
        value = lesson.stage(notebook["experiment"], lesson.child())
        return value, "Reusing" in capsys.readouterr().out

    first = "k = 1\ndef helper(): return k\ndef experiment(t): return helper() + t.settings.seed"
    assert [run(first), run(first)] == [(1, False), (1, True)]
    assert run("k = 2") == (2, False)
    assert run("def helper(): return 10 * k") == (20, False)
    assert run("", seed=5) == (25, False)


def test_a_stage_tells_two_splits_of_one_shape_apart(begin, data):
    def brightness(split):
        return split.images.sum().item()

    halves = data.search_val, data.verdict_val
    assert [begin().stage(brightness, half) for half in halves] == list(map(brightness, halves))


def test_an_earlier_result_is_used_only_if_it_finished_on_the_same_data(begin):
    search, later = begin("05"), begin("08")
    assert later.earlier("05").parent.name == "recorded" and "RECORDED" in later.borrowed["05"]
    search.conclude()
    begin("05")  # running only its first cells again loses nothing
    assert later.earlier("05") == search.folder and not later.borrowed
    assert begin("08", max_train=30).earlier("05").parent.name == "recorded"


def test_the_recorded_runs_load_and_suit_the_sample(begin):
    lesson = begin(data="signs-drawn")
    augkit.Guide.load(lesson.earlier("07") / "guide.json").check_classes(lesson.data.class_names)
    assert len(augkit.Policy.load(lesson.earlier("05") / "policy.json")) == 25


def test_an_override_that_a_notebook_does_not_use_is_named(begin, capsys):
    begin("02", candidates=9, size=8)
    assert "NO EFFECT in this notebook: candidates, flip\n" in capsys.readouterr().out
    begin("05", candidates=9)
    assert "NO EFFECT" not in capsys.readouterr().out


def test_a_twin_is_labelled_and_stays_out_of_the_findings(begin, monkeypatch):
    contests = {"x": {"accuracy": {"a": [0.1, 0.2], "b": [0.3, 0.4]}, "conditions": "photos"}}
    twin = {"notebooks": {"05": {"answers": {"a − b": "from the twin"}, "contests": contests}}}
    monkeypatch.setattr(lessons, "record", lambda name: twin)
    lesson, labels = begin(), torch.arange(40) % 2
    contest = Contest({"a": labels.repeat(2, 1), "b": torch.zeros(2, 40)}, labels, "mine")
    assert [ax.get_title() for ax in lesson.show("x", contest).axes][1].startswith("RECORDED")
    table = lesson.conclude(contest.differences(("a", "b")))
    ((question, ours, theirs),) = table.rows
    assert (question, ours[:5], ours[-6:], theirs) == ("a − b", "+50.0", "better", "from the twin")
    assert "twin" not in (lesson.folder / "result.json").read_text("utf-8")


def test_the_source_that_is_shown_is_the_code_that_runs():
    shown = {"torch": torch, "Tensor": torch.Tensor}
    exec(source(clipped_objective).data.split("```python")[1].strip("`"), shown)
    case = torch.linspace(0, 2, 9), torch.tensor(1.0), 0.2
    assert torch.equal(shown["clipped_objective"](*case), clipped_objective(*case))


def test_the_drive_switch_moves_out_and_needs_colab(begin, tmp_path, monkeypatch):
    with pytest.raises(ValueError, match="only on Colab"):
        begin(drive=True)
    monkeypatch.setitem(sys.modules, "google.colab", colab := Mock())
    monkeypatch.setattr(lessons, "DRIVE", tmp_path)
    assert begin(drive="true", out="runs").folder == tmp_path / "MyDrive" / "runs" / "05"
    colab.drive.mount.assert_called_once_with(str(tmp_path))
