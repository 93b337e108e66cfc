"""The notebooks' diagrams, drawn from diagrams.toml."""

import tomllib
from pathlib import Path

from matplotlib.patches import FancyBboxPatch

from augkit.show.style import GREY, Picture

FILLS = {"data": "#eeeeee", "learns": "#cfe6f5", "draws": "#fbe6b8", "score": "#cdeee3"}


def diagram(name: str) -> Picture:
    """Boxes on a grid, and arrows between them."""
    drawn = tomllib.loads(Path(__file__).with_suffix(".toml").read_text("utf-8"))[name]
    columns, rows = (1 + max(box[n] for box in drawn["boxes"].values()) for n in (0, 1))
    fig = Picture(figsize=(9.5, 1.15 * rows))
    ax = fig.add_axes((0, 0, 1, 1), xlim=(-0.5, columns - 0.5), ylim=(rows - 0.5, -0.5))
    ax.set_axis_off()
    boxes = {}
    for key, (x, y, kind, text) in drawn["boxes"].items():
        box = FancyBboxPatch((x - 0.34, y - 0.28), 0.68, 0.56, "round,pad=0.02,rounding_size=0.03")
        box.set(facecolor=FILLS[kind], edgecolor=GREY)
        boxes[key] = ax.add_patch(box)
        ax.text(x, y, text, ha="center", va="center", fontsize=10 if columns < 6 else 9)
    for start, end, *label in drawn["arrows"]:
        (x, y), (to_x, to_y) = (drawn["boxes"][key][:2] for key in (start, end))
        arrow = {"arrowstyle": "-|>", "color": "#333", "patchA": boxes[start], "patchB": boxes[end]}
        ax.annotate("", (to_x, to_y), (x, y), arrowprops=arrow)
        beside = {"xytext": (0, 8), "ha": "center"} if y == to_y else {"xytext": (6, 0)}
        middle = (x + to_x) / 2, (y + to_y) / 2
        how: dict = {"textcoords": "offset points", "va": "center", "fontsize": 8.5, **beside}
        ax.annotate("".join(label), middle, **how)
    return fig
