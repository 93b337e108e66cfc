"""Tune, train and record the rows behind the papers' claims.

    python benchmarks/papers.py [CLAIM or ROW ...]

It reads datasets/, as benchmarks/reduce.py fills it, and the recorded searches.
"""

import base64
import sys
import zlib
from dataclasses import dataclass, field, replace

import torch
from record import write
from trainings import Training, outcomes

from augkit.course.claims import claims

TUNING_SEED = 100  # no row uses it


def schedules(*tries: tuple[int, float]) -> list[dict]:
    return [{"epochs": epochs, "lr": lr} for epochs, lr in tries]


# Every tuned method of a dataset gets the same tries. The longest on CIFAR have 11,250 steps.
TRIES = {
    "reduced-cifar10": schedules((90, 0.2), (360, 0.1), (360, 0.2), (360, 0.4)),
    "reduced-cifar100": schedules((45, 0.2), (180, 0.2), (180, 0.4)),
    "reduced-svhn": schedules((90, 0.2), (200, 0.2), (200, 0.4)),
}


@dataclass(frozen=True)
class Row:
    training: Training
    seeds: int = 3
    tuned_as: str = ""  # the row whose tuning it takes, if any
    tries: list[Training] = field(default_factory=list)


ROWS: dict[str, Row] = {}


def add(
    name: str,
    policy: str = "none",
    mix: str = "none",
    *,
    like: str = "",
    seeds: int = 3,
    **settings: object,
) -> None:
    """A row is tuned, unless it names its epochs or is `like` another of its dataset."""
    group = name.partition("-")[0]
    data = {"full": "cifar10", "wrn": "reduced-cifar10", "fast": "reduced-cifar10"}
    one = Training(data.get(group, f"reduced-{group}"), policy, mix, settings)
    if like or "epochs" in settings:
        ROWS[name] = Row(one, seeds, like and f"{group}-{like}")
    else:
        tries = [replace(one, settings=settings | x, seed=TUNING_SEED) for x in TRIES[one.data]]
        ROWS[name] = Row(one, seeds, name, tries)


FOUND, GUIDE, W = "cifar10-search", "cifar10-evolve", {"guided_patch_weight": 0.5}
add("cifar10-none", seeds=5)
add("cifar10-cutout", seeds=5, cutout=0.5)
add("cifar10-found", FOUND, seeds=5)
add("cifar10-found-cutout", FOUND, like="found", seeds=5, cutout=0.5)
add("cifar10-published", "cifar10", like="found")
add("cifar10-imagenet", "imagenet", like="found")
add("cifar10-trivial", "trivial", like="found")
add("cifar10-rand", "rand", like="found")
add("cifar10-other", "svhn-search", like="found")
add("cifar10-patchmix", mix="patchmix", seeds=5)
add("cifar10-guided", mix=GUIDE, seeds=5, **W)
add("cifar10-guided-plain", mix=GUIDE, like="guided", guided_patch_weight=0)
add("cifar10-unsearched", mix="unsearched", like="guided", **W)
add("cifar10-cutmix", mix="cutmix", like="patchmix")
add("cifar10-mixup", mix="mixup", like="patchmix")
add("cifar10-grid2", mix="patchmix", like="patchmix", grid=2)
add("cifar10-grid8", mix="patchmix", like="patchmix", grid=8)
add("cifar10-plain", mix="patchmix", like="patchmix", patch_weight=0)
add("cifar10-both", FOUND, GUIDE, like="found", **W)
add("cifar100-none")
add("cifar100-patchmix", mix="patchmix")
add("cifar100-guided", mix="cifar100-evolve", **W)
add("cifar100-unsearched", mix="unsearched", like="guided", **W)
add("cifar100-cutmix", mix="cutmix", like="patchmix")
add("cifar100-found", FOUND, like="patchmix")
add("svhn-none", seeds=5)
add("svhn-cutout", seeds=5, cutout=0.5)
add("svhn-found", "svhn-search", seeds=10)
add("svhn-published", "svhn", like="found", seeds=5)
add("svhn-imagenet", "imagenet", like="found", seeds=5)
add("svhn-trivial", "trivial", like="found", seeds=5)
add("svhn-rand", "rand", like="found", seeds=5)
add("svhn-other", FOUND, like="found", seeds=5)
add("svhn-random-values", "svhn-search, random values", like="found", seeds=10)
add("svhn-random-policy", "random", like="found", seeds=5)
for count in (1, 5, 20, 125):
    add(f"svhn-subset{count}", f"svhn-search, {count}", like="found", seeds=10)
add("full-none", seeds=1, epochs=60)
add("full-found", FOUND, seeds=1, epochs=60)
add("full-patchmix", mix="patchmix", seeds=1, epochs=60)
add("full-guided", mix=GUIDE, seeds=1, epochs=60, **W)
for epochs in (40, 160):
    for name, mix in [("none", "none"), ("patchmix", "patchmix"), ("guided", GUIDE)]:
        add(f"fast-{name}-{epochs}", mix=mix, model="fast", epochs=epochs, **W)
add("fast-guided-plain-160", mix=GUIDE, model="fast", epochs=160, guided_patch_weight=0)
# The paper's net and recipe, with the rate and weight decay that PBA gives for reduced CIFAR-10.
WRN = {"preset": "paper", "model": "wrn-28-10", "epochs": 200, "lr": 0.05, "weight_decay": 5e-3}
add("wrn-none", seeds=1, **WRN, cutout=0)
add("wrn-cutout", seeds=1, **WRN)
add("wrn-found", FOUND, seeds=1, **WRN)
add("wrn-published", "cifar10", seeds=1, **WRN)
STUDIED = ("cifar10-none", "cifar10-patchmix", "cifar10-guided")  # for features and robustness


def share(hits: torch.Tensor) -> float:
    return round(hits.double().mean().item(), 5)


def tuning(name: str) -> list[tuple[dict, float]]:
    """Each schedule that a row tried, and its validation accuracy."""
    row = ROWS[name]
    scores = [share(one["hits"]["val_accuracy"]) for one in outcomes(row.tries, f"tuning {name}")]
    return list(zip(TRIES[row.training.data], scores, strict=True)) if scores else []


def trainings(name: str) -> list[Training]:
    row, measures = ROWS[name], ("test", "model") if name in STUDIED else ("test",)
    best = max(tuning(row.tuned_as), key=lambda x: x[1])[0] if row.tuned_as else {}
    one = replace(row.training, settings=row.training.settings | best, measures=measures)
    return [replace(one, seed=seed) for seed in range(row.seeds)]


def record_row(name: str) -> None:
    runs = outcomes(planned := trainings(name), name)
    figures = runs[0]["about"] | {key: getattr(planned[0], key) for key in ("policy", "mix")}
    figures |= {"settings": planned[0].settings, "seeds": [one.seed for one in planned]}
    figures |= {"tuning": tuning(name) if ROWS[name].tries else [], "hits": {}}
    for figure in runs[0]["hits"]:
        hits = torch.stack([run["hits"][figure] for run in runs])
        figures[figure] = list(map(share, hits))
        if figure not in ("val_accuracy", "named"):  # for each image, the seeds that got it right
            counts = zlib.compress(hits.sum(0).byte().numpy().tobytes(), 9)
            figures["hits"][figure] = base64.b64encode(counts).decode()
    write(name, ["python", "benchmarks/papers.py", name], "cpu", figures)


def rows_of(word: str) -> list[str]:
    if word in claims():
        return [name for name in claims()[word].records() if name in ROWS]
    if word not in ROWS:
        sys.exit(f"{__doc__}\nThe claims are {', '.join(claims())}.\nThe rows: {', '.join(ROWS)}.")
    return [word]


if __name__ == "__main__":
    names = [name for word in sys.argv[1:] or ROWS for name in rows_of(word)]
    outcomes([one for name in names for one in ROWS[ROWS[name].tuned_as or name].tries], "tuning")
    for large in (False, True):  # the small nets share a GPU
        chosen = [name for name in names if name.startswith("wrn") == large]
        outcomes([one for name in chosen for one in trainings(name)], "training")
    for name in names:
        record_row(name)
