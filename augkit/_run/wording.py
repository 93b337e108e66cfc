"""A finished run in a few lines, for the terminal and for report.html alike."""

from collections.abc import Mapping
from typing import Any

from augkit._util.tables import Table
from augkit.verdicts import format_difference, format_interval

INTERVALS = "Each ± is a 95 % interval over seeds alone"
LEADS = "A lead's interval, in brackets, covers other seeds and other images"


def advice(verdict: Mapping[str, Any]) -> str:
    return f"Use: {verdict['use']}, {verdict.get('why', 'which scored highest')}."


def race_text(race: Mapping[str, Any]) -> str:
    scores = ", ".join(f"{k} {100 * v:.1f}" for k, v in race["heats"][-1]["accuracy"].items())
    won = f"The search's own policy ({race['found']}) won the race, and is in policy.json"
    if race["winner"] != "found policy":
        won = (
            f"The search's own policy did not win the race. policy.json holds the winner, "
            f"{race['winner']}, and found-policy.json the search's own ({race['found']})"
        )
    return f"{won}. The last heat, in % on the search's half of validation: {scores}."


def verdict_text(verdict: Mapping[str, Any]) -> str:
    found, methods = verdict["found"], verdict["methods"]
    seeds, images = len(methods[found]["accuracy"]), sum(verdict["counts"])
    lines = [
        f"Verdict: {verdict['outcome']}. {advice(verdict)}",
        f"Balanced accuracy on {images:,} validation images that the search never scored on, "
        + (f"{seeds} seeds:" if seeds > 1 else "1 seed, which can show no difference:"),
    ]
    for name, method in methods.items():
        line = f"  {name:18}{format_interval(method['balanced_accuracy']):13}"
        if pair := verdict["against"].get(name):
            line += f"{found} {format_difference(pair)}: {pair['outcome']}"
        lines.append(line.rstrip())
    return "\n".join([*lines, f"{INTERVALS}. {LEADS}."] if seeds > 1 else lines)


def accuracy_text(run: Mapping[str, Any]) -> str:
    """Balanced accuracy stands beside the plain one, which a large class can carry alone."""
    sizes, seeds = run["images"], len(run["seeds"])
    keys = [f"{split}_{kind}accuracy" for split in ("val", "test") for kind in ("", "balanced_")]
    methods = run.get("methods", {"trained": run})
    rows = [[name, *(format_interval(one[key]) for key in keys)] for name, one in methods.items()]
    caption = (
        f"Accuracy in %, model {run['settings']['model']}, {seeds} seed{'s' * (seeds > 1)}; "
        f"{sizes['train']:,} training and {sizes['test']:,} test images; {run['device']}"
    )
    table = Table(["", "validation", "balanced", "test", "balanced"], rows, caption)
    return f"{table!r}\nBalanced counts every class the same." + f" {INTERVALS}." * (seeds > 1)


def recall_text(verdict: Mapping[str, Any], most: int = 20) -> str:
    """Each class's count and recall; of many classes, the rarest."""
    names, counts, methods = verdict["class_names"], verdict["counts"], verdict["methods"]
    shown = sorted(sorted(range(len(names)), key=counts.__getitem__)[:most])
    width = max(len(name) for name in ["recall", *(names[c] for c in shown)])
    lines = [f"  {'recall':{width}} images" + "".join(f"{name:>18}" for name in methods)]
    for c in shown:
        cells = [f"{100 * m['recall'][c]:.1f}" if counts[c] else "–" for m in methods.values()]
        lines.append(f"  {names[c]:{width}} {counts[c]:6}" + "".join(f"{x:>18}" for x in cells))
    if len(names) > most:
        lines.append(f"  These are the {most} rarest classes; result.json has all {len(names)}.")
    return "\n".join(lines)
