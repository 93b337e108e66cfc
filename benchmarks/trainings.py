"""One training behind the papers' claims, and how many of them run side by side.

Finished trainings are kept in runs/papers/, so a run carries on. Delete it to start afresh.
"""

import random
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path

import measures
from record import commit

from augkit import Guide, Method, Policy, load_dataset
from augkit._data import Dataset
from augkit._run.checkpoints import remembered
from augkit._run.devices import hardware
from augkit._run.lanes import side_by_side
from augkit._run.policy_search import space_of
from augkit._run.results import versions
from augkit._run.settings import Settings
from augkit._run.trainer import Trainer
from augkit._util.keys import digest
from augkit.controller import RandomSearch
from augkit.course.claims import policies, record, repeats

DONE = Path("runs/papers")


@dataclass(frozen=True)
class Training:
    data: str  # a file in datasets/
    policy: str = "none"
    mix: str = "none"
    settings: dict = field(default_factory=dict)
    seed: int = 0
    measures: tuple[str, ...] = ()  # without "test", it never looks at a test image

    @property
    def path(self) -> Path:
        return DONE / f"{digest(repr(replace(self, settings=sorted(self.settings.items()))))}.pt"


@cache
def dataset(name: str) -> Dataset:
    return load_dataset(f"datasets/{name}.npz")


def trainer_of(data: str, **settings: object) -> Trainer:
    usual = {"model": "fast-large", "flip": "svhn" not in data}
    trainer = Trainer(dataset(data), Settings.of(**usual | settings))
    return trainer if "reduced" in data else trainer.pooled()  # all 50,000, as in the paper


def policy_of(name: str, trainer: Trainer, seed: int) -> str | Policy:
    """Each seed takes another search's policy, so that an interval covers how searches differ."""
    if name == "random":
        drawn = RandomSearch(space_of(trainer.settings, trainer.fill), 1000 + seed).ask(5)
        return Policy.join(drawn)
    search, _, change = name.partition(", ")
    if not search.endswith("-search"):
        return name
    found, rng = policies(search), random.Random(seed)
    policy = found[seed % len(found)]
    if change == "random values":
        draw, subs = rng.randrange, policy.sub_policies
        subs = [[(x.op, draw(11) / 10, draw(10)) for x in sub] for sub in subs]
        return replace(policy, sub_policies=subs)
    if change:  # this many sub-policies, out of those of all the searches
        pool = Policy.join(found).sub_policies
        return replace(policy, sub_policies=rng.sample(pool, int(change)))
    return policy


def mix_of(name: str, seed: int) -> str | Guide:
    if searches := repeats(name):
        return Guide.from_dict(record(searches[seed % len(searches)])["guide"])
    return name


def outcome(one: Training) -> dict:
    trainer = trainer_of(one.data, **one.settings)
    method = Method(policy_of(one.policy, trainer, one.seed), mix_of(one.mix, one.seed))
    model, data = method.trained(trainer, one.seed), trainer.data
    hits = {"val_accuracy": measures.hits(model, data.val)} if "reduced" in one.data else {}
    if "test" in one.measures:
        hits["test_accuracy"] = measures.hits(model, data.test)
    if "model" in one.measures:
        hits |= measures.robustness(model, trainer)
        hits |= measures.features(
            model, trainer_of("reduced-cifar100", epochs=8, lr=0.05), one.seed
        )
        hits |= measures.mask_leak(model, data.val, mix_of("cifar10-evolve", one.seed))
    about = {"commit": commit(), "hardware": hardware(trainer.device), "versions": versions()}
    about |= {"data": data.name, "fingerprint": data.fingerprint, "steps": trainer.steps}
    about["images"] = {name: len(split) for name, split in data.splits.items()}
    return {"about": about, "hits": hits}


def outcomes(trainings: list[Training], label: str | None = None) -> list[dict]:
    DONE.mkdir(parents=True, exist_ok=True)
    missing = {one.path: one for one in trainings if not one.path.exists()}.values()
    trainers = [trainer_of(one.data, **one.settings) for one in missing]

    def kept(one: Training) -> dict:
        return remembered(one.path, lambda: outcome(one))

    if missing:
        steps = sum(trainer.steps for trainer in trainers)
        side_by_side(trainers[0], kept, [(one,) for one in missing], label, steps)
    return list(map(kept, trainings))
