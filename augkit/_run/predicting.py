"""A run's model, loaded again and put to work on files."""

import csv
import os
import re
import sys
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from augkit._data import pixels
from augkit._data.folders import SUFFIXES, walk
from augkit._run.checkpoints import load_state
from augkit._run.devices import choose_device
from augkit._run.models import Classifier, Factory, timm_classifier
from augkit.evaluation import predict
from augkit.nets import NETS
from augkit.training import Recipe

CLOSE = 0.5  # half precision moves no logit this far
CHUNK = 128  # files in memory at once


def load_model(out: Path, run: Mapping[str, Any], factory: Factory | None = None) -> Classifier:
    if not (out / "model.pt").exists():
        raise FileNotFoundError(
            f"{out} holds no model. `augkit train` makes one: give it the same data, and this "
            "run's policy.json as --policy or its guide.json as --mix"
        )
    name, classes = run["settings"]["model"], len(run["class_names"])
    if not (weights := load_state(out / "model.pt", redo=False)):
        raise ValueError(f"{out / 'model.pt'} is damaged, or holds more than weights")
    mean, std = weights["mean"], weights["std"]
    with torch.random.fork_rng(devices=[]):
        if factory:
            model = Classifier(factory(classes), mean, std)
        elif name in NETS:
            model = Classifier(NETS[name](mean.numel(), classes), mean, std, torch.channels_last)
        else:
            try:
                model = timm_classifier(name, classes, False, run["settings"]["pretrained"])
            except ValueError:
                raise ValueError(f"this run's network is your own: call .model({name})") from None
    try:
        model.load_state_dict(weights)
    except RuntimeError as error:
        raise ValueError(f"{out / 'model.pt'} does not fit {name}: {str(error)[:200]}") from None
    model.resize_to = model.resize_to or trained_size(run)
    return model.eval()


def trained_size(run: Mapping[str, Any]) -> tuple[int, int] | None:
    """Runs of 0.1 noted it only in a found policy, or if it was set."""
    policy, side = run.get("policy"), run["settings"]["size"]
    if "delivered" in run:
        return tuple(run["delivered"]["shape"][1:])
    if side or not (isinstance(policy, dict) and "size" in policy):
        return side and (side, side)
    return tuple(policy["size"])


def logits_of(model: Classifier, images: Tensor, precision: str = "auto") -> Tensor:
    """Half precision is up to three times as fast. Close calls are made again in float32."""
    device = next(model.parameters()).device
    dtype = Recipe(precision=precision).number_type(device)
    if dtype == torch.float32 or not hasattr(model.net, "pretrained_cfg"):
        return predict(model, images)
    with torch.autocast(device.type, dtype):
        logits = predict(model, images).float()
    close = ~(logits.topk(2).values.diff().flatten() < -CLOSE)
    if close.any():
        logits[close] = predict(model, images[close])
    return logits


def files_in(places: Iterable[str]) -> Iterator[str]:
    """A file that is named is tried whatever its suffix."""
    for place in places:
        if not os.path.isdir(place):
            yield place
            continue
        found = (path for _, path in walk(place) if path.lower().endswith(SUFFIXES))
        yield next(found, place)
        yield from found


def as_text(cell: str, guard: str) -> str:
    """A spreadsheet would run a cell that starts like a formula."""
    return guard + cell if re.match(r"(?![+-]\d+$)\s*[=+@-]|[\t\r]", cell) else cell


def write_predictions(
    result: Any,
    images: list[str],
    size: int | None = None,
    device: str = "auto",
    precision: str = "auto",
) -> int:
    """Write a CSV to standard output, and return how many files could not be read."""
    model, run = result.model().to(choose_device(device)), result.summary
    about = run.get("delivered", {})
    sides = (size, size) if size else about.get("shape", [])[1:] or model.resize_to
    if not sides:
        sides = pixels.working_shape(
            [*filter(os.path.isfile, files_in(images))], None, pixels.SMALL
        )[1:]
        print(
            f"augkit: this run noted no size; taking {sides[1]}×{sides[0]} px (--size)",
            file=sys.stderr,
        )
    shape, view = (
        (about.get("shape", [model.mean.numel()])[0], *sides),
        pixels.View(*about.get("view", ())),
    )
    table, files, failed = csv.writer(sys.stdout, lineterminator="\n"), files_in(images), 0
    table.writerow(["path", "label", "probability"])
    while chunk := list(islice(files, CHUNK)):
        paths = list(filter(os.path.isfile, chunk))
        batch, outcomes = pixels.attempt(paths, shape, view)  # type: ignore[arg-type]
        errors = [x for x in outcomes if isinstance(x, Exception)]
        errors += [
            ValueError(f"{pixels.describe(x)}: no image there") for x in chunk if x not in paths
        ]
        print("".join(f"augkit: {error}\n" for error in errors), end="", file=sys.stderr)
        failed += len(errors)
        if good := [n for n in range(len(paths)) if not isinstance(outcomes[n], Exception)]:
            sure, named = (
                logits_of(model, torch.from_numpy(batch[good]), precision).softmax(1).max(1)
            )
            for n, label, p in zip(good, named.tolist(), sure.tolist(), strict=True):
                table.writerow(
                    [as_text(paths[n], "./"), as_text(run["class_names"][label], "'"), f"{p:.3f}"]
                )
    return failed
