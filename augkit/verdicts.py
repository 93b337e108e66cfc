"""Intervals, and the verdict that ends a search: did it help, and what should one use?"""

import math
from collections.abc import Mapping, Sequence
from statistics import fmean, stdev
from typing import Any

import torch
from scipy.special import stdtrit
from torch import Tensor

from augkit.training.evaluation import class_weights, weighted_mean


def mean_interval(values: Sequence[float]) -> tuple[float, float | None]:
    """The mean, and half the width of its 95 % interval over seeds. One seed gives no interval."""
    n = len(values)
    return fmean(values), stdtrit(n - 1, 0.975) * stdev(values) / math.sqrt(n) if n > 1 else None


def format_interval(values: Sequence[float], sign: str = "") -> str:
    mean, half = mean_interval(values)
    return f"{100 * mean:{sign}.1f}" + (f" ± {100 * half:.1f}" if half is not None else "")


def paired_difference(ours: Tensor, theirs: Tensor, labels: Tensor) -> dict[str, Any]:
    """Compare two seeds,images tables of right and wrong, with every class counting the same.

    Other seeds would give another answer, and so would other images. The interval adds the two
    variances, with Welch and Satterthwaite's degrees of freedom.
    """
    gain = ours.double() - theirs.double()
    seeds, images = gain.shape
    mean, image_error = weighted_mean(gain.mean(0), labels)
    if seeds < 2 or images < 2:
        return {"difference": mean, "interval": None, "outcome": "no clear difference"}
    by_seed, by_image = (gain @ class_weights(labels)).var().item() / seeds, image_error**2
    by_image = max(by_image, 1 / images**2)  # a few images that all agree prove little
    variance = by_seed + by_image
    freedom = variance**2 / (by_seed**2 / (seeds - 1) + by_image**2 / (images - 1))
    half = float(stdtrit(freedom, 0.975)) * math.sqrt(variance)
    outcome = "better" if mean > half else "worse" if mean < -half else "no clear difference"
    return {"difference": mean, "interval": [mean - half, mean + half], "outcome": outcome}


def figures(predictions: Tensor, labels: Tensor, num_classes: int) -> dict[str, Any]:
    """From a seeds,images table of answers: accuracy for each seed, and recall for each class."""
    right = (predictions == labels).double()
    counts = torch.bincount(labels, minlength=num_classes).tolist()
    hits = torch.bincount(labels, right.mean(0), minlength=num_classes).tolist()
    return {
        "accuracy": right.mean(1).tolist(),
        "balanced_accuracy": (right @ class_weights(labels)).tolist(),
        "recall": [hit / n if n else None for hit, n in zip(hits, counts, strict=True)],
    }


def judge(
    predictions: Mapping[str, Tensor],
    labels: Tensor,
    class_names: Sequence[str],
    controls: Sequence[str] = (),
) -> dict[str, Any]:
    """The first method against the others. `controls` are reported, and decide nothing."""
    found, *others = predictions
    rivals = [name for name in others if name not in controls]
    methods = {name: figures(p, labels, len(class_names)) for name, p in predictions.items()}
    against = {
        name: paired_difference(predictions[found] == labels, predictions[name] == labels, labels)
        for name in others
    }
    outcomes = {against[name]["outcome"] for name in rivals}
    outcome = next(o for o in ("worse", "no clear difference", "better") if o in outcomes)
    return {
        "found": found,
        "outcome": outcome,
        "use": max([*rivals, found], key=lambda name: fmean(methods[name]["balanced_accuracy"])),
        "against": against,
        "methods": methods,
        "class_names": list(class_names),
        "counts": torch.bincount(labels, minlength=len(class_names)).tolist(),
    }


def verdict_text(verdict: Mapping[str, Any]) -> str:
    """The verdict in a few lines."""
    found, methods = verdict["found"], verdict["methods"]
    seeds, images = len(methods[found]["accuracy"]), sum(verdict["counts"])
    unsure = verdict["outcome"] == "no clear difference"
    lines = [
        f"Verdict: {verdict['outcome']}. Use: {verdict['use']}"
        + (", which scored highest, though not beyond the noise." if unsure else "."),
        f"Balanced accuracy on {images:,} validation images that the search never scored on, "
        f"{seeds} seed{'s' * (seeds > 1)}, with 95 % intervals:",
    ]
    for name, method in methods.items():
        line = f"  {name:18}{format_interval(method['balanced_accuracy']):13}"
        if pair := verdict["against"].get(name):
            low, high = pair["interval"] or (-1, 1)
            spread = f"{100 * low:+.1f} to {100 * high:+.1f}" if pair["interval"] else "no interval"
            line += f"{found} {100 * pair['difference']:+.1f} ({spread}): {pair['outcome']}"
        lines.append(line.rstrip())
    return "\n".join(lines)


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
