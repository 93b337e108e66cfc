"""Widgets' logic, figures and the report of a run."""

import html
import re
import subprocess
import sys

import numpy as np
import pytest
import torch

import augkit
from augkit._util.tables import Table
from augkit.controller import Controller, Space
from augkit.ops import PAPER_OPS, apply_op
from augkit.show import charts, report, views, widgets
from augkit.show.images import image_rows, one_of_each, photos, pictures, tiles_html

AWKWARD = ["<script>alert(1)</script>", r"$\oops{$ 5", 'a "b" & c']
HISTORY = [
    {"generation": 0, "best": 0.2, "mean": None, "pairs": [[0, 1]], "masks": ["11 10"]},
    {"generation": 1, "best": 0.3, "mean": 0.1, "pairs": [[1, 2]], "masks": ["00 10"]},
]


@pytest.mark.parametrize("op", PAPER_OPS)
def test_the_op_view_shows_the_op_at_every_level(op, data):
    gallery = photos(24)
    for level in range(10):
        tiles = views.op_view([gallery, data.train.images[:2, :1]], op, level, -1)
        wanted = apply_op(gallery, op, level, -1, generator=torch.Generator().manual_seed(2))
        assert len(tiles) == 6 and torch.equal(tiles[1][1], wanted[1])


def test_moving_a_control_redraws_the_panel():
    def view(op, level):
        return views.op_view([photos(24)], op, level)

    controls, panel = widgets.explore(view, op=PAPER_OPS, level=range(10)).children
    controls.children[0].value, controls.children[1].value = "Rotate", 9
    assert panel.value == tiles_html(view("Rotate", 9)) and "Rotate 30" in panel.value


def test_clicking_a_cell_changes_the_mix_and_its_label(data):
    pair = one_of_each(data.train, 2)
    editor = widgets.mask_editor(
        lambda mask: views.mask_view(pair, data.class_names, mask), ((1, 0), (0, 0))
    )
    rows, panel = editor.children
    assert "25% top\n75% middle" in panel.value
    rows.children[0].children[1].value = True
    assert "50% top\n50% middle" in panel.value
    mixed = views.mask_view(pair, data.class_names, ((1, 1), (0, 0)))[-1][1]
    wanted = torch.cat([pair.images[0, :, :8], pair.images[1, :, 8:]], 1)
    assert torch.equal(mixed[:, 4::8, 4::8], wanted)  # enlarged, and framed by source
    assert mixed[:, 0, 0].tolist() == [0x56, 0xB4, 0xE9] != mixed[:, -1, 0].tolist()


def test_the_choice_view_gives_the_controllers_own_odds():
    generator, space = torch.Generator().manual_seed(0), Space()
    controller = Controller(space, generator)
    choices = controller.sample(1, generator)
    for choice, log_p in enumerate(controller(choices)[0][0].tolist(), 1):
        caption, odds = view = views.choice_view(controller, space, choices[0], choice)
        assert odds[caption.split("Drawn: ")[1]] == pytest.approx(np.exp(log_p))
        assert caption in widgets.odds_html(view)


def test_the_clip_slider_turns_to_the_figure_of_that_range():
    good, bad = (ax.lines[1].get_ydata() for ax in views.clip_view(0.3).axes)
    assert (good.max(), bad.max()) == pytest.approx((1.3, -0.7))
    controls, panel = widgets.flipbook(views.clip_view, "clip", [0.1, 0.3]).children
    controls.children[0].value = 0.3
    assert views.clip_view(0.3).uri() in panel.value


def test_the_generation_view_follows_the_history(data):
    (_, [(first, _)]), (title, [(second, _)]) = (
        views.generation_view(HISTORY, data, n) for n in (0, 1)
    )
    assert (first, second) == ("top\nmiddle\n", "middle\nbottom\nNEW PAIR")
    assert "fitness 0.300; new genes: 1" in title


def test_a_live_figure_is_updated_and_then_removed(monkeypatch):
    shown = []
    handle = type("Handle", (), {"update": staticmethod(shown.append)})
    monkeypatch.setattr(widgets, "display", lambda *_, **__: handle)
    with widgets.live(charts.generation_curves, seconds=0) as watch:
        watch(HISTORY)
    assert list(shown[0].axes[0].lines[1].get_ydata()) == [0.2, 0.3] and shown[1].data == ""


def test_class_names_stay_text_in_every_figure_and_table(data):
    images, cells = data.train.images[:3], torch.ones(3, 2, 2).long()
    figures = [
        pictures(list(zip(AWKWARD, images, strict=True)), title=AWKWARD[1]),
        image_rows(dict.fromkeys(AWKWARD, images), AWKWARD),
        charts.bars({AWKWARD[1]: dict.fromkeys(AWKWARD, 1)}, "x"),
        charts.intervals({name: [0.1, 0.2] for name in AWKWARD}, "x"),
        charts.pair_timeline(HISTORY, AWKWARD),
        views.patch_view(images, cells, cells, AWKWARD),
    ]
    assert all(fig.uri().startswith("data:image/") for fig in figures)  # as a formula, it raises
    assert html.escape(AWKWARD[0]) in Table(["class"], [AWKWARD[:1]])._repr_html_()


def test_failed_candidates_leave_the_curve_standing():
    history = [{"round": n // 2, "reward": r} for n, r in enumerate([1, 3, None, None, None, 5])]
    (ax,) = charts.search_curves({"search": history}).axes
    assert ax.lines[-1].get_xydata().tolist() == [[1, 2], [3, 5]]


@pytest.mark.parametrize("command", ["search", "evolve"])
def test_a_runs_report_is_whole_and_keeps_names_as_text(command, arrays, tmp_path):
    data = arrays | {"class_names": np.array(AWKWARD)}
    result = getattr(augkit, command)(data, tmp_path, preset="smoke", verdict=True, seeds=2)
    page, verdict = (tmp_path / "report.html").read_text("utf-8"), result.verdict
    assert "<script" not in page and not re.findall(r'(?:src|href)="(?!data:)', page)
    assert f"Use: {verdict['use']}" in page and page.count("<img") > 12
    recalls = verdict["methods"][verdict["found"]]["recall"]
    for name, count, recall in zip(AWKWARD, verdict["counts"], recalls, strict=True):
        assert f"<td>{name}</td><td>{count}</td>\n<td>{100 * recall:.1f}<" in html.unescape(page)


@pytest.mark.parametrize(
    ("use", "expected"),
    [("Random PatchMix", (False, 2, 0.5)), ("found guide", (True, 2, 0.25))],
)
def test_a_reports_mix_is_the_one_that_was_judged(use, expected, arrays, tmp_path):
    result = augkit.evolve(arrays, tmp_path, preset="smoke", grid=2, clean_share=0.25)
    result.summary["verdict"] = {"use": use}
    exec(report.code(result, {})[-1][1], pasted := {})
    mix = pasted["mix"]
    assert (bool(mix.guide), mix.grid, mix.clean_share) == expected


def test_a_report_leaves_pyplot_and_the_random_state_alone(npz, tmp_path):
    script = f"""
import sys, torch, augkit
from augkit.show.report import write_run_report
result = augkit.search({npz!r}, {str(tmp_path)!r}, preset="smoke")
state = torch.get_rng_state()
write_run_report(result, augkit.load_dataset({npz!r}))
assert torch.equal(state, torch.get_rng_state()) and "matplotlib.pyplot" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True)
    assert "gives no verdict" in (tmp_path / "report.html").read_text("utf-8")
