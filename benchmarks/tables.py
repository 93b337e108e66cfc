"""Rewrite the tables in docs/results.md and the README from the recorded runs in data/results/.

python benchmarks/tables.py
"""

import json
import re
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from augkit.verdicts import format_interval, mean_interval

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "docs/results.md"]
MISSING = "not measured"


def load(name: str) -> dict | None:
    path = ROOT / "data/results" / f"{name}.json"
    return json.loads(path.read_text()) if path.exists() else None


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [f"| {' | '.join(map(str, row))} |" for row in [header, *rows]]
    return "\n".join([lines[0], "|---" * len(header) + "|", *lines[1:]])


def accuracy(name: str, split: str = "test") -> str:
    if not (record := load(name)):
        return MISSING
    values = record[f"{split}_accuracy"]
    return f"{format_interval(values)} ({len(values)})"


def gain(name: str, base: str) -> str:
    """In points, paired over the seeds that both runs have."""
    if not ((ours := load(name)) and (theirs := load(base))):
        return MISSING
    pairs = zip(ours["test_accuracy"], theirs["test_accuracy"], strict=False)
    mean, half = mean_interval([a - b for a, b in pairs])
    return f"{100 * mean:+.1f}" + (f" ± {100 * half:.1f}" if half else "")


def policies() -> str:
    names = {"none": "No policy", "published": "The paper's policy", "trivial": "TrivialAugment"}
    names |= {"rand": "RandAugment", "found": "**Found by `augkit search`**"}
    rows = [
        [label, *(accuracy(f"cpu-{data}-{name}") for data in ("cifar10", "svhn"))]
        for name, label in names.items()
    ]
    return table(["Test accuracy, % (seeds)", "CIFAR-10, 4,000 images", "SVHN, 1,000 images"], rows)


TABLES: dict[str, Callable[[], str]] = {"policies": policies}


def regenerated(page: Path) -> str:
    def fill(match: re.Match) -> str:
        return f"<!-- {match[1]} -->\n{TABLES[match[1]]()}\n<!-- end -->"

    return re.sub(
        r"<!-- (\w+) -->\n.*?<!-- end -->", fill, page.read_text("utf-8"), flags=re.DOTALL
    )


if __name__ == "__main__":
    for page in PAGES:
        page.write_text(regenerated(page), "utf-8")
