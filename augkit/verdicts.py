"""Intervals, and the verdict that ends a search: did it help, and what should one use?"""

import math
from collections.abc import Mapping, Sequence
from statistics import fmean, stdev
from typing import Any

import torch
from scipy.special import stdtrit
from torch import Tensor

from augkit.evaluation import class_weights, weighted_mean


def mean_interval(values: Sequence[float]) -> tuple[float, float | None]:
    """The mean, and half the width of its 95 % interval over seeds. One seed gives no interval."""
    n = len(values)
    return fmean(values), stdtrit(n - 1, 0.975) * stdev(values) / math.sqrt(n) if n > 1 else None


def format_interval(values: Sequence[float], sign: str = "") -> str:
    mean, half = mean_interval(values)
    return f"{100 * mean:{sign}.1f}" + (f" ± {100 * half:.1f}" if half is not None else "")


def paired_difference(ours: Tensor, theirs: Tensor, labels: Tensor) -> dict[str, Any]:
    """Compare two seeds,images tables of right and wrong, with every class counting the same."""
    gain = ours.double() - theirs.double()
    _, image_error = weighted_mean(gain.mean(0), labels)
    return difference((gain @ class_weights(labels)).tolist(), image_error, len(labels))


def difference(gains: Sequence[float], image_error: float = 0, images: float = 1e9) -> dict:
    """The one rule of significance: a gain is clear if its whole 95 % interval is on one side of 0.

    Other seeds would give another gain, and so would other images. The interval adds the two
    variances, with Welch and Satterthwaite's degrees of freedom.
    """
    mean, seeds = fmean(gains), len(gains)
    if seeds < 2 or images < 2:
        return {"difference": mean, "interval": None, "outcome": "no clear difference"}
    by_seed = stdev(gains) ** 2 / seeds
    by_image = max(image_error**2, 1 / images**2)  # a few images that all agree prove little
    variance = by_seed + by_image
    freedom = variance**2 / (by_seed**2 / (seeds - 1) + by_image**2 / (images - 1))
    half = float(stdtrit(freedom, 0.975)) * math.sqrt(variance)
    outcome = "better" if mean > half else "worse" if mean < -half else "no clear difference"
    return {"difference": mean, "interval": [mean - half, mean + half], "outcome": outcome}


def format_difference(pair: Mapping[str, Any]) -> str:
    low, high = pair["interval"] or (-1, 1)
    spread = f"{100 * low:+.1f} to {100 * high:+.1f}" if pair["interval"] else "no interval"
    return f"{100 * pair['difference']:+z.1f} ({spread})"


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
    beaten: Sequence[str] = (),
) -> dict[str, Any]:
    """The first method against the others, simplest first. `controls` decide nothing.

    Methods that other images show to be `beaten` are not recommended.
    """
    found, *others = predictions
    rivals = [name for name in others if name not in controls]
    methods = {name: figures(p, labels, len(class_names)) for name, p in predictions.items()}

    def lead(ours: str, theirs: str) -> dict[str, Any]:
        return paired_difference(predictions[ours] == labels, predictions[theirs] == labels, labels)

    against, by_cost = (
        {name: lead(found, name) for name in others},
        [x for x in (*rivals, found) if x not in beaten],
    )
    best = max(by_cost, key=lambda name: fmean(methods[name]["balanced_accuracy"]))
    outcomes = {against[name]["outcome"] for name in rivals}
    outcome = next(o for o in ("worse", "no clear difference", "better") if o in outcomes)
    return {
        "found": found,
        "outcome": outcome,
        "use": next(name for name in by_cost if lead(best, name)["outcome"] != "better"),
        "why": "the simplest method that is not clearly worse than the best"
        + f". Clearly worse on all validation images: {' and '.join(beaten)}" * bool(beaten),
        "against": against,
        "methods": methods,
        "class_names": list(class_names),
        "counts": torch.bincount(labels, minlength=len(class_names)).tolist(),
    }
