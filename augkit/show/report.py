"""The report.html of a run: one file, with its pictures inside."""

import shlex
from collections import Counter
from typing import Any

import jinja2
import torch

from augkit._data import Dataset
from augkit._run import wording
from augkit._run.evolution import mix_keywords
from augkit._run.results import Result
from augkit._util.files import write_text
from augkit.guide import Guide
from augkit.patchmix import PatchMix
from augkit.policy import AutoAugment
from augkit.show.charts import bars, generation_curves, search_curves
from augkit.show.images import mixes, one_of_each, tiles_html
from augkit.show.views import guide_view
from augkit.verdicts import format_difference, format_interval

MOST_IMAGES, MOST_PAIRS, MOST_CLASSES, DRAWS = 8, 40, 20, 3
FILES = {
    "model.pt": "the trained model",
    "timm": "the same, in timm's format",
    "policy.json": "the policy that won the race, or without a race the search's own",
    "found-policy.json": "the search's own policy",
    "rival-policy.json": "the free policy that it was judged against",
    "guide.json": "the class pairs and masks",
    "result.json": "every figure on this page",
}


def render(template: str, **values: Any) -> str:
    """Fill a template. Every value is escaped, unless the template marks it as our own HTML."""
    pages = jinja2.Environment(
        loader=jinja2.PackageLoader("augkit.show"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    pages.filters |= {
        "interval": format_interval,
        "difference": format_difference,
        "tiles": tiles_html,
    }
    return pages.get_template(template).render(**values)


def write_run_report(result: Result, data: Dataset) -> None:
    run, parts = result.summary, {}
    if run["command"] != "train":
        parts = searched(result, data)
    if about := run.get("delivered"):
        wrong = data.test[torch.tensor([n for n, *_ in about["mistakes"]], dtype=torch.long)]
        names = data.class_names
        parts["mistakes"] = [
            (f"is {names[true]}\nsaid {names[named]}, {sure:.0%}", wrong.images[n : n + 1][0])
            for n, (true, (_, named, sure)) in enumerate(
                zip(wrong.labels, about["mistakes"], strict=True)
            )
        ]
        parts |= confusion(about["confusion"])
    files = {name: text for name, text in FILES.items() if (result.out / name).exists()}
    page = render(
        "run.html", run=run, wording=wording, files=files, code=code(result, files), **parts
    )
    write_text(result.out / "report.html", page)


def confusion(cells: list[list[int]]) -> dict[str, Any]:
    """The counts, and the classes to show: of many, those with the most mistakes."""
    mistakes: Counter[int] = Counter()
    for true, named, count in sorted(cells, key=lambda cell: -cell[2]):
        mistakes.update(dict.fromkeys((true, named), count * (true != named)))
    shown = sorted(label for label, _ in mistakes.most_common(MOST_CLASSES))
    return {"cells": {(true, named): count for true, named, count in cells}, "shown": shown}


def code(result: Result, files: dict[str, str]) -> list[tuple[str, str]]:
    """Lines to paste, each under what it does. They run in the folder that the command ran in."""
    folder, run, blocks = result.out.as_posix(), result.summary, []
    if "model.pt" in files:
        blocks.append(("Predict", f"augkit predict {shlex.quote(folder)} IMAGES"))
        lines = f"import augkit\nmodel = augkit.Result({folder!r}).model()"
        blocks.append(("In Python: uint8 N,C,H,W images in, logits out", lines))
    if "timm" in files:
        name = f"local-dir:{folder}/timm"
        lines = f"import timm\nmodel = timm.create_model({name!r}, pretrained=True)"
        blocks.append(("Without augkit", lines))
    use = (run.get("verdict") or {}).get("use") or (run.get("race") or {}).get("winner", "found")
    if run["command"] == "search" and use != "no policy":
        name = "found-policy.json" if use.startswith("found") else "rival-policy.json"
        path = f"{folder}/{name if name in files else 'policy.json'}"
        lines = f"import augkit\naugment = augkit.AutoAugment(augkit.Policy.load({path!r}))"
        blocks.append(("Augment batches in your own loop", lines))
    if run["command"] == "evolve" and use != "no mixing":
        lines = mix_code(result, result.guide if use.startswith("found") else None)
        blocks.append(("Mix batches in your own loop", lines))
    return blocks


def mix_code(result: Result, guide: Guide | None) -> str:
    """The mix that the verdict judged, with only the keywords that it needs."""
    classes, path = len(result["class_names"]), (result.out / "guide.json").as_posix()
    usual, keywords = PatchMix(classes, guide=guide), mix_keywords(result["settings"], guide)
    words = [str(classes), *[f"guide=augkit.Guide.load({path!r})"] * bool(guide)]
    words += [f"{name}={x!r}" for name, x in keywords.items() if x != getattr(usual, name)]
    return f"import augkit\nmix = augkit.PatchMix({', '.join(words)})"


def searched(result: Result, data: Dataset) -> dict[str, Any]:
    """What a search found, on the user's own images."""
    examples = one_of_each(data.train, MOST_IMAGES)
    names = [data.class_names[label] for label in examples.labels]
    generator = torch.Generator().manual_seed(0)
    parts: dict[str, Any] = {"before": list(zip(names, examples.images, strict=True))}
    if result["command"] == "search":
        policy = result.found_policy
        draws = [AutoAugment(policy)(examples.images, generator=generator) for _ in range(DRAWS)]
        usage = {op: 100 * share for op, share in policy.op_usage().items()}
        return parts | {
            "after": [list(zip(names, images, strict=True)) for images in draws],
            "policy": policy,
            "usage": bars({"": usage}, "images that the op reaches (%)"),
            "curves": search_curves({"search": result.history}),
        }
    mix = PatchMix(data.num_classes, guide=result.guide)
    draws = [
        mix.with_patch_labels(examples.images, examples.labels, generator) for _ in range(DRAWS)
    ]
    return parts | {
        "after": [mixes(x, soft, cells, data.class_names) for x, soft, cells in draws],
        "guide": result.guide,
        "mixes": guide_view(result.guide, data, MOST_PAIRS),
        "curves": generation_curves(result.history),
    }
