"""A finished run in a few lines, for the terminal and for report.html alike."""

from collections.abc import Mapping
from typing import Any

from augkit._util.tables import Table
from augkit.verdicts import format_difference, format_interval

INTERVALS = "Each ± is a 95 % interval over seeds alone"
LEADS = "A difference's interval, in brackets, covers other seeds and other images"


LEARNS = {"head": "frozen under a new head", "last": "its last layers tuned"}


def model_text(settings: Mapping[str, Any], why: str = "") -> str:
    tuned = LEARNS.get(settings.get("learns", ""), "all layers tuned")
    how = f"pretrained, {tuned}" if settings["pretrained"] else "trained from scratch"
    return f"{settings['model']}, {how}" + f" ({why})" * bool(why)


def delivered_text(run: Mapping[str, Any]) -> str:
    about, (low, high) = run["delivered"], run["delivered"]["interval"]
    return (
        f"The run's model ({about['method']}) trained on {about['images']:,} images. It gets "
        f"{100 * about['accuracy']:.1f} % of {run['images']['test']:,} test images right, which it "
        f"never saw (95 % interval {100 * low:.1f} to {100 * high:.1f}; balanced "
        f"{100 * about['balanced_accuracy']:.1f}; 1 seed)."
    )


def judged_on(verdict: Mapping[str, Any]) -> str:
    kind = "cross-validated" if verdict.get("cross_validated") else "validation"
    return f"{sum(verdict['counts']):,} {kind} images that the search never scored on"


def standing(verdict: Mapping[str, Any], name: str) -> tuple[str, str]:
    """A rival's difference from what was found, and that in words."""
    pair = verdict["against"][name]
    interval = pair["interval"] and [-x for x in reversed(pair["interval"])]
    words = {"better": "clearly behind", "worse": "clearly ahead"}.get(
        pair["outcome"], pair["outcome"]
    )
    return format_difference({"difference": -pair["difference"], "interval": interval}), words


def run_text(run: Mapping[str, Any]) -> str:
    lines = [race_text(run["race"])] if run.get("race") else []
    if run["command"] not in ("search", "evolve"):
        lines.append(accuracy_text(run))
    else:
        lines.append(
            verdict_text(run["verdict"]) if run["verdict"] else "This run gives no verdict."
        )
    lines.append(f"Model: {model_text(run['settings'], run.get('why_this_model', ''))}.")
    return "\n".join(lines + ([delivered_text(run)] if "delivered" in run else []))


def advice(verdict: Mapping[str, Any]) -> str:
    nothing = {
        "no policy": " No policy clearly helps here.",
        "no mixing": " No mix clearly helps here.",
    }
    why = verdict.get("why", "which scored highest")
    return f"Use: {verdict['use']}, {why}.{nothing.get(verdict['use'], '')}"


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
    seeds = len(methods[found]["accuracy"])
    lines = [
        f"Verdict: {verdict['outcome']}. {advice(verdict)}",
        f"Balanced accuracy on {judged_on(verdict)}, "
        + (f"{seeds} seeds:" if seeds > 1 else "1 seed, which can show no difference:"),
    ]
    for name, method in methods.items():
        mark = "use" if name == verdict["use"] else ""
        line = f"{mark:>5} {name:18}{format_interval(method['balanced_accuracy']):13}"
        if name != found:
            line += "{} from the {found}: {}".format(*standing(verdict, name), found=found)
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
    first, *others = methods
    leads = [
        f"\nOn test, {name} against {first} is {format_difference(pair)}: {pair['outcome']}."
        for name in others
        if (pair := methods[name].get("test_against", {}).get(first))
    ]
    notes = "Balanced counts every class the same." + f" {INTERVALS}." * (seeds > 1)
    return f"{table!r}\n{notes}{''.join(leads)}"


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
