"""Rewrite the tables and plots of the docs and the README from the records in data/results/.

python benchmarks/tables.py
"""

import json
import re
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

import class_pairs
from paper_tables import costs, papers, reasons, verdicts
from timing import markdown

from augkit._util.keys import digest
from augkit.course.claims import (
    figures,
    op_usage,
    op_usage_chart,
    record,
)
from augkit.show.style import Picture
from augkit.verdicts import format_difference, format_interval

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md"]
PAGES += [ROOT / "docs" / f"{name}.md" for name in ("results", "search-results", "speed")]
SEARCHED = {"Signs, 500": "signs", "SVHN, 1,000": "svhn", "CIFAR-10, 4,000": "cifar10"}
SEARCHED |= {"Flowers, 450": "flowers"}
SHIFTS = {
    "inverted": "Invert",
    "darkened": "Brightness",
    "rotated": "Rotate",
    "solarized": "Solarize",
}


def search_table(names: dict[str, str], methods: dict[str, str]) -> list[list[str]]:
    runs = [record(f"search-{name}") for name in names.values()]
    return [
        [label, *(format_interval(run["accuracy"][key]) for run in runs)]
        for key, label in methods.items()
    ]


def headline() -> str:
    runs = [record(f"search-{name}") for name in SEARCHED.values()]
    best = [f"{format_interval(x['accuracy'][x['best_rival']])} ({x['best_rival']})" for x in runs]
    none, chosen = search_table(
        SEARCHED, {"no policy": "No policy", "policy.json": "`augkit search`"}
    )
    lead = [format_difference(run["leads"]["best rival"]) for run in runs]
    rows = [
        none,
        ["The best of six free rivals", *best],
        chosen,
        ["Its lead over that rival", *lead],
    ]
    return markdown(["Test accuracy, %", *SEARCHED], rows)


def searches() -> str:
    runs = [record(f"search-{name}") for name in SEARCHED.values()]
    methods = {name: name[0].upper() + name[1:] for name in runs[0]["accuracy"]}
    methods |= {"PPO": "PPO's best five", "random search": "Random search's best five"}
    rows = search_table(SEARCHED, methods | {"policy.json": "**The race's winner**"})
    for key, label in [("best rival", "Winner − best rival"), ("random search", "PPO − random")]:
        rows.append([label, *(format_difference(run["leads"][key]) for run in runs)])

    def winner(race: dict) -> str:
        return f"own ({race['found']})" if race["winner"] == "found policy" else race["winner"]

    rows.append(["Each race went to", *("; ".join(map(winner, run["races"])) for run in runs)])
    outcomes = ("; ".join(one["outcome"] for one in run["verdicts"]) for run in runs)
    return markdown(["Test accuracy, %", *SEARCHED], [*rows, ["Each verdict", *outcomes]])


def shifts() -> str:
    rows = []
    for shift, op in SHIFTS.items():
        run = record(f"search-{shift}")
        reach = f"{op} on {100 * run['op_usage'][0].get(op, 0):.0f} %"
        shown = [format_interval(run["accuracy"][key]) for key in ("PPO", "TrivialAugment")]
        rows.append([shift, reach, *shown, format_difference(run["leads"]["TrivialAugment"])])
    return markdown(["Shift", "PPO chose", "Its policy", "TrivialAugment", "Points"], rows)


def models(name: str) -> str:
    rows = [
        [
            label,
            "{:.1f} ({:.1f} to {:.1f})".format(
                *(100 * x for x in (row["accuracy"], *row["interval"]))
            ),
            f"{row['seconds']:.0f}",
        ]
        for label, row in record(f"photos-{name}")["rows"].items()
    ]
    return markdown(["", "Test accuracy, %", "Seconds"], rows)


def predicting() -> str:
    def cell(seconds: float | None) -> str:
        return f"{seconds:.1f} s" if seconds else ""

    rows = [
        [label, cell(row["ours"]), cell(row.get("plain")), *ratio]
        for label, row in record("photos-predict")["rows"].items()
        for ratio in [
            [f"{row['plain'] / row['ours']:.1f}×", f"{row['agree']:,}"]
            if "plain" in row
            else ["", ""]
        ]
    ]
    return markdown(
        ["", "`augkit predict`", "timm and a DataLoader", "Ratio", "Equal labels"], rows
    )


def course() -> str:
    """How each of the course's questions came out for five seeds, and on real photos."""
    rows, twins = [], record("course-twin")["notebooks"]
    for number, answers in record("course-seeds")["notebooks"].items():
        for question, found in answers.items():
            said = [answer.partition(": ") for answer in found]
            figures = [figure.partition(" (")[0] for figure, _, _ in said]
            words = Counter(word for _, _, word in said if word)
            outcome = ", ".join(f"{word} ({count})" for word, count in words.most_common())
            twin = twins.get(number, {}).get("answers", {}).get(question, "")
            rows.append([number, question, "; ".join(figures), outcome, twin])
    return markdown(["", "Question", "For each seed", "Outcomes", "On real signs"], rows)


def part(name: str) -> str:
    """What stands between `<!-- name -->` and `<!-- end -->` in a page."""
    kind, _, argument = name.partition(" ")
    if kind == "models":
        return models(argument)
    if kind == "table":
        return markdown(figures(argument).header, figures(argument).rows)
    others = [headline, searches, shifts, predicting, course, class_pairs.look_alikes]
    others += [papers, verdicts, reasons, costs]
    return {make.__name__: make for make in others}[kind]()


def regenerated(page: Path) -> str:
    def fill(match: re.Match) -> str:
        return f"<!-- {match[1]} -->\n{part(match[1])}\n<!-- end -->"

    marked = r"<!-- ([\w -]+) -->\n.*?<!-- end -->"
    return re.sub(marked, fill, page.read_text("utf-8"), flags=re.DOTALL)


def plots() -> dict[Path, tuple[Callable[[Any], Picture], Any]]:
    """Each picture, how to draw it, and what from. The file holds a hash of the last."""
    drawn = {
        "op-usage": (op_usage_chart, op_usage()),
        "class-pairs": (class_pairs.timeline, record(class_pairs.RUN)),
    }
    return {ROOT / "docs/images" / f"{name}.png": how for name, how in drawn.items()}


if __name__ == "__main__":
    for path, (draw, source) in plots().items():
        draw(source).savefig(path, metadata={"Source": digest(json.dumps(source, sort_keys=True))})
    for page in PAGES:
        page.write_text(regenerated(page), "utf-8")
