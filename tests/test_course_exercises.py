"""The exercises' checks, on right and wrong answers, and the command that grades them."""

import csv
import inspect
import io
import random

import nbformat
import pytest
import torch

from augkit._run.cli import main
from augkit.course import exercise, grading, pipeline, solutions
from augkit.course.teaching import CORRECT, UNSOLVED, WRONG, marked

NAMES = [name for cells in grading.course_cells().values() for name in grading.exercises(cells)]
MISTAKES = [
    ("brighten", ".clamp(0, 255)", ".long()"),
    ("brighten", ".view(-1, 1, 1, 1)", ""),
    ("train_loop", "optimizer.zero_grad()", "pass"),
    (
        "train_loop",
        "model(augment(images[rows]))",
        "(augment(images[rows]), model(images[rows]))[1]",
    ),
    ("apply_policy", "int(torch.randint(len(sub_policies), ()))", "0"),
    ("apply_policy", "else -1", "else 1"),
    ("balanced_accuracy", "sum(recalls) / len(recalls)", "(answers == labels).double().mean()"),
    ("reinforce_update", "(-objective)", "objective"),
    ("ppo_update", "torch.minimum(plain, clipped)", "clipped"),
    ("ppo_update", "+ beta", "- beta"),
    ("ppo_update", "optimizer.zero_grad()", "pass"),
    ("reinforce_update", "optimizer.zero_grad()", "pass"),
    ("train_loop", "len(images), (48,)", "48, (48,)"),
    ("paired_interval", "fmean(differences)", "abs(fmean(differences))"),
    ("genetic_loop", "crossover(mother, father)", "crossover(mother, mother)"),
    ("loss_t", "w * patch_loss", "w * patch_loss.detach()"),
    ("search_loop", "searcher.tell(policies, rewards)", "pass"),
    ("best_of", 'line["policy"] not in best', "True"),
    ("patch_mix", "pixels.float()", "masks.float()"),
    ("patch_mix", "first, second)", "second, first)"),
    ("loss_t", "(1 - w) * image_loss", "image_loss"),
    ("genetic_loop", "scored[: ga.elite]", "[]"),
    ("genetic_loop", "max(", "min("),
    ("paired_interval", " / math.sqrt(len(differences))", ""),
    ("collate", "mix(augment(images), labels)", "mix(images, labels)"),
    ("verdict_of", "all(", "any("),
]
OTHER_WAYS = [
    ("brighten", ".round()", ""),
    ("apply_policy", "torch.rand(()) < probability", "random.random() <= probability"),
    ("balanced_accuracy", ".double().mean().item()", ".float().mean().requires_grad_()"),
    ("reinforce_update", "log_p).mean()", "log_p).sum(1).mean()"),
    ("ppo_update", "(log_p - old_log_p).exp()", "log_p.exp() / old_log_p.exp()"),
    ("genetic_loop", "ga.rng.choices(", "ga.rng.sample("),
]


@pytest.fixture(autouse=True)
def seeded():
    random.seed(0)


def changed(name, old, new):
    text, names = inspect.getsource(getattr(solutions, name)), vars(solutions) | {"random": random}
    assert old in text
    exec(text.replace(old, new), names)
    return names[name]


@pytest.mark.parametrize("name", NAMES)
def test_each_solution_passes_on_fresh_inputs_and_doing_nothing_does_not(name):
    assert {marked(name, getattr(solutions, name)) for _ in range(3)} == {(CORRECT, "")}
    assert marked(name, lambda *_: None)[0] == WRONG


@pytest.mark.parametrize("name, old, new", MISTAKES)
def test_a_usual_mistake_gets_a_hint(name, old, new):
    mark, hint = marked(name, changed(name, old, new))
    assert mark == WRONG and not hint.startswith("Trying it raised")


@pytest.mark.parametrize("name, old, new", OTHER_WAYS)
def test_another_right_answer_passes(name, old, new):
    assert marked(name, changed(name, old, new)) == (CORRECT, "")


def test_the_notebook_runs_on_a_right_answer_and_else_on_the_solution(capsys):
    right, wrong = (
        changed("brighten", ".round()", ""),
        changed("brighten", "* factors", "+ factors"),
    )
    before = torch.get_rng_state()
    assert (exercise(right), exercise(wrong)) == (right, solutions.brighten)
    assert torch.equal(torch.get_rng_state(), before)
    assert capsys.readouterr().out.splitlines()[1::2] == [
        "The cells below run on your code.",
        "The cells below run on the folded solution.",
    ]


def test_a_folder_of_notebooks_is_graded(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(grading, "SECONDS", 5)
    right = "return (images * factors[:, None, None, None]).clamp(max=255).byte()"
    answers = {"a": right, "b": "return images", "c": "while True: pass", "d": "return ("}
    for student, answer in answers.items():
        notebook = nbformat.read(pipeline.notebooks()[1], 4)
        cell = next(cell for cell in notebook.cells if "def brighten" in cell.source)
        cell.source = cell.source.replace("raise NotImplementedError", answer)
        nbformat.write(notebook, tmp_path / f"{student}.ipynb")
    above = [
        "most = int('255')",
        f"%%time\ndef brighten(images, factors): {right}".replace("255", "most"),
    ]
    notebook = nbformat.read(pipeline.notebooks()[1], 4)
    notebook.cells[4:4] = map(nbformat.v4.new_code_cell, above)
    nbformat.write(notebook, tmp_path / "e.ipynb")
    (tmp_path / "broken.ipynb").write_text("{")

    assert main(["grade", str(tmp_path)]) == 1
    printed = capsys.readouterr()
    rows = list(csv.DictReader(io.StringIO(printed.out)))
    assert [row["points"] for row in rows if row["exercise"] == "brighten"] == list("10001")
    assert {row["remark"] for row in rows if row["exercise"] == "train_loop"} == {UNSOLVED}
    assert "over 5 s" in rows[4]["remark"] and "broken.ipynb" in printed.err
