"""Tune, train and record the rows behind the papers' claims.

    python benchmarks/papers.py [CLAIM, GROUP or ROW ...]

It reads datasets/, as benchmarks/fetch.py fills it, and the recorded searches.
"""

import base64
import sys
import zlib
from dataclasses import dataclass, replace
from typing import Any

import torch
from record import write
from trainings import Training, outcomes

from augkit._run.presets import THIRDS
from augkit.course.claims import claims

TUNING_SEED = 100  # no row uses it


def schedules(*tries: tuple[int, float]) -> list[dict]:
    return [{"epochs": epochs, "lr": lr} for epochs, lr in tries]


# Every tuned method of a dataset gets the same tries, of which the longest have 11,250 steps.
TRIES = {
    "reduced-cifar10": schedules((90, 0.2), (360, 0.1), (360, 0.2), (360, 0.4)),
    "reduced-cifar100": schedules((45, 0.2), (180, 0.2), (180, 0.4)),
}
# The start of a row's name gives its data and net. WRN-28-10 takes PBA's rate and weight decay.
WRN = {"preset": "paper", "model": "wrn-28-10", "epochs": 200, "lr": 0.05, "weight_decay": 5e-3}
GROUPS = {
    "svhn": ("reduced-svhn", {"model": "fast"}),
    "cifar10": ("reduced-cifar10", {"model": "fast", "epochs": 160}),
    "hundred": ("reduced-cifar100", {"model": "fast", "epochs": 80}),
    "large": ("reduced-cifar10", {"model": "fast-large"}),
    "cifar100": ("reduced-cifar100", {"model": "fast-large"}),
    "full": ("cifar10", {"model": "fast-large", "epochs": 60}),
    "wrn": ("reduced-cifar10", WRN),
}


@dataclass(frozen=True)
class Row:
    training: Training
    seeds: int
    tuned_as: str  # the row whose tuning chooses its schedule, if any


ROWS: dict[str, Row] = {}
# The rows whose features and robustness are measured too.
STUDIED = ("cifar10-none", "cifar10-patchmix", "cifar10-guided", "cifar10-thirds")


def add(
    name: str, policy: str = "none", mix: str = "none", seeds: int = 3, tuned: str = "", **more: Any
) -> None:
    data, settings = GROUPS[group := name.partition("-")[0]]
    measures = ("test", "model") if name in STUDIED else ("test",)
    one = Training(data, policy, mix, settings | more, measures=measures)
    ROWS[name] = Row(one, seeds, tuned and f"{group}-{tuned}")


FOUND, GUIDE = "cifar10-search", "cifar10-evolve"
add("svhn-none", seeds=10)
add("svhn-cutout", seeds=10, cutout=0.5)
add("svhn-found", "svhn-search")
add("svhn-published", "svhn")
add("svhn-imagenet", "imagenet")
add("svhn-other", FOUND, seeds=10)
add("svhn-random-values", "svhn-search, random values")
add("svhn-random-policy", "random")
for count, seeds in [(1, 5), (20, 25), (125, 25)]:
    add(f"svhn-subset{count}", f"svhn-search, {count}", seeds=seeds)
add("cifar10-none", seeds=10, epochs=40)
add("cifar10-none-160", seeds=1)
add("cifar10-cutout-40", epochs=40, cutout=0.5)
add("cifar10-found", FOUND)
add("cifar10-found-40", FOUND, seeds=10, epochs=40)
add("cifar10-other-40", "svhn-search", seeds=10, epochs=40)
add("cifar10-random-values-40", f"{FOUND}, random values", seeds=10, epochs=40)
add("cifar10-random-policy-40", "random", seeds=10, epochs=40)
add("cifar10-random-values", f"{FOUND}, random values")
add("cifar10-patchmix", mix="patchmix", seeds=8)
add("cifar10-patchmix-40", mix="patchmix", seeds=1, epochs=40)
add("cifar10-grid2", mix="patchmix", seeds=8, grid=2)
add("cifar10-grid8", mix="patchmix", grid=8)
add("cifar10-plain", mix="patchmix", patch_weight=0)
add("cifar10-guided", mix=GUIDE, seeds=8)
add("cifar10-thirds", mix=GUIDE, seeds=8, **THIRDS)
add("cifar10-both", FOUND, GUIDE)
add("hundred-none")
add("hundred-guided", mix="cifar100-evolve")
add("hundred-thirds", mix="cifar100-evolve", seeds=2, **THIRDS)
add("hundred-confused", mix="cifar100-confused", seeds=2, **THIRDS)
add("large-none-90", seeds=1, epochs=90)
add("large-cutout-90", seeds=1, epochs=90, cutout=0.5)
add("large-alone-90", FOUND, seeds=1, epochs=90)
add("large-found-90", FOUND, seeds=1, epochs=90, cutout=0.5)
add("large-published-90", "cifar10", seeds=1, epochs=90)
add("large-guided-90", mix=GUIDE, seeds=1, epochs=90)
add("large-none-240", seeds=1, epochs=240)
add("large-cutout-240", seeds=1, epochs=240, cutout=0.5)
add("large-found-240", FOUND, seeds=1, epochs=240, cutout=0.5)
add("full-none-14", seeds=1, epochs=14, lr=0.07)
add("full-found-14", FOUND, seeds=1, epochs=14, lr=0.07)
# The rest take days on two cores. Tuning chooses their schedules.
add("large-none", seeds=5, tuned="none")
add("large-cutout", seeds=5, tuned="cutout", cutout=0.5)
add("large-found", FOUND, seeds=5, tuned="found", cutout=0.5)
add("large-guided", mix=GUIDE, seeds=5, tuned="guided")
add("cifar100-none", tuned="none")
add("cifar100-guided", mix="cifar100-evolve", tuned="guided")
add("full-none", seeds=1)
add("full-found", FOUND, seeds=1)
add("full-guided", mix=GUIDE, seeds=1)
add("wrn-none", seeds=1, cutout=0)
add("wrn-cutout", seeds=1)
add("wrn-found", FOUND, seeds=1)


def share(hits: torch.Tensor) -> float:
    return round(hits.double().mean().item(), 5)


def tries(name: str) -> list[Training]:
    if not ROWS[name].tuned_as:
        return []
    one = replace(ROWS[ROWS[name].tuned_as].training, seed=TUNING_SEED, measures=())
    return [replace(one, settings=one.settings | schedule) for schedule in TRIES[one.data]]


def tuning(name: str) -> list[tuple[dict, float]]:
    """Each schedule that was tried for a row, and its validation accuracy."""
    scores = [share(one["hits"]["val_accuracy"]) for one in outcomes(tries(name))]
    return list(zip(TRIES.get(ROWS[name].training.data, []), scores, strict=False))


def trainings(name: str) -> list[Training]:
    one, (best, _) = ROWS[name].training, max(tuning(name), key=lambda x: x[1], default=({}, 0))
    return [replace(one, settings=one.settings | best, seed=n) for n in range(ROWS[name].seeds)]


def record_row(name: str) -> None:
    runs = outcomes(planned := trainings(name), name)
    figures = runs[0]["about"] | {key: getattr(planned[0], key) for key in ("policy", "mix")}
    figures |= {"settings": planned[0].settings, "seeds": [one.seed for one in planned]}
    figures |= {"tuning": tuning(name), "hits": {}}
    for figure in runs[0]["hits"]:
        hits = torch.stack([run["hits"][figure] for run in runs])
        figures[figure] = list(map(share, hits))
        if figure not in ("val_accuracy", "named"):  # for each image, the seeds that got it right
            counts = zlib.compress(hits.sum(0).byte().numpy().tobytes(), 9)
            figures["hits"][figure] = base64.b64encode(counts).decode()
    write(name, ["python", "benchmarks/papers.py", name], "cpu", figures)


def rows_of(word: str) -> list[str]:
    if word in claims():
        named = {cell.partition(":")[0] for cell in claims()[word].cells()}
        return [name for name in ROWS if name in named]
    if found := [name for name in ROWS if word in (name, name.partition("-")[0])]:
        return found
    sys.exit(f"{__doc__}\nThe claims are {', '.join(claims())}.\nThe rows: {', '.join(ROWS)}.")


if __name__ == "__main__":
    names = [name for word in sys.argv[1:] or ROWS for name in rows_of(word)]
    outcomes([one for name in names for one in tries(name)], "tuning")
    outcomes([one for name in names for one in trainings(name)], "training")
    for name in names:
        record_row(name)
