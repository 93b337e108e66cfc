"""Rewrite the tables in docs/results.md and the README from the recorded runs in data/results/.

python benchmarks/tables.py
"""

import json
import re
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from statistics import fmean

from augkit import Policy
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


def searches() -> str:
    rows = []
    for label, data in [("CIFAR-10", "cifar10"), ("SVHN", "svhn")]:
        record = load(f"cpu-{data}-search") or {}
        usage = list(Policy.from_dict(record["policy"]).op_usage().items())[:4]
        ops = ", ".join(f"{op} {100 * share:.0f} %" for op, share in usage)
        rewards = record["rewards"]
        climb = f"{fmean(rewards[:32]):.2f} → {fmean(rewards[-32:]):.2f}"
        rows.append([label, climb, ops, gain(f"cpu-{data}-found", f"cpu-{data}-published")])
    header = ["Search", "Mean reward, first and last 32 candidates", "Most used ops"]
    return table([*header, "Points over the paper's policy"], rows)


def verdict() -> str:
    record = load("cpu-cifar10-search") or {}
    judged = record["verdict"]
    rows = [
        [
            name,
            f"{100 * x['difference']:+.1f}",
            "{:+.1f} to {:+.1f}".format(*interval),
            x["outcome"],
        ]
        for name, x in judged["against"].items()
        for interval in [[100 * end for end in x["interval"]]]
    ]
    return (
        f"The CIFAR-10 search took {record['wall_time'] / 60:.1f} minutes, verdict included. On "
        f"{judged['images']:,} validation images and {len(record['seeds'])} seeds, it said:\n\n"
        + table(["The found policy against", "Points", "Interval", "Verdict"], rows)
    )


def mixes() -> str:
    names = {"none": "No mixing", "patchmix": "Random PatchMix"}
    names |= {"unsearched": "An unsearched guide", "guided": "Guided PatchMix"}
    runs = ["cpu-cifar10", "cpu-cifar100"]
    rows = [[label, *(accuracy(f"{run}-{name}") for run in runs)] for name, label in names.items()]
    rows.append(["Guided, less no mixing", *(gain(f"{run}-guided", f"{run}-none") for run in runs)])
    header = ["Test accuracy, % (seeds)", "CIFAR-10, 4,000 images", "CIFAR-100, 10,000 images"]
    return table(header, rows)


def look_alikes() -> str:
    record = load("cpu-cifar100-evolve") or {}
    return (
        "Of the final guide's {pairs} pairs, {found} join two classes of one superclass. Chance "
        "gives {chance:.1f}, and as many or more with p = {p:.2g} (one search)."
    ).format(pairs=len(record["guide"]["pairs"]), **record["look_alikes"])


def choices() -> str:
    runs = {
        "SVHN, the policy found with `entropy_weight` 0.01": "tune-svhn-entropy-found",
        "… with 0.1 (default)": "cpu-svhn-found",
        "CIFAR-10, no mixing": "cpu-cifar10-none",
        "Random PatchMix on half of each batch (default)": "cpu-cifar10-patchmix",
        "… on a quarter": "tune-patchmix-25",
        "Guided PatchMix in equal thirds, L_O alone (default)": "cpu-cifar10-guided",
        "… 70 % clean and 15 % guided, with the patch loss": "tune-guided-70",
    }
    rows = [[label, accuracy(name, "val")] for label, name in runs.items()]
    return table(["Choice", "Validation accuracy, % (seeds)"], rows)


TABLES: dict[str, Callable[[], str]] = {
    make.__name__: make for make in (policies, searches, verdict, mixes, look_alikes, choices)
}


def regenerated(page: Path) -> str:
    def fill(match: re.Match) -> str:
        return f"<!-- {match[1]} -->\n{TABLES[match[1]]()}\n<!-- end -->"

    return re.sub(
        r"<!-- (\w+) -->\n.*?<!-- end -->", fill, page.read_text("utf-8"), flags=re.DOTALL
    )


if __name__ == "__main__":
    for page in PAGES:
        page.write_text(regenerated(page), "utf-8")
