"""From a search's finalists to policy.json: the race, its last heat, and the verdict."""

import math
from collections.abc import Callable, Mapping
from statistics import fmean
from typing import Any

import torch
from torch import Tensor

from augkit._run.experiments import CROSSED, answers, can_cross, crossed_labels, run_trials
from augkit._run.flip import TURNS, free_turns
from augkit._run.methods import Method
from augkit._run.policy_search import space_of
from augkit._run.trainer import Trainer
from augkit.policy import Policy
from augkit.racing import Team, free_policies, nominees, race, with_turns
from augkit.searching import Line, join_best
from augkit.verdicts import figures, judge, paired_difference

FOUND, NONE = "found policy", "no policy"
HALVES = ("search_val", "verdict_val")


def used(policy: Policy) -> set[str]:
    return {op for op, share in policy.op_usage().items() if share}


def within_ops(free: Team, trainer: Trainer) -> Team:
    """A user who names fewer ops wants no others in the result."""
    allowed = set(space_of(trainer.settings).ops)
    return {name: policy for name, policy in free.items() if allowed >= used(policy)}


def accuracies(trainer: Trainer, named: Mapping[str, Tensor]) -> dict[str, float]:
    labels, classes = trainer.data.search_val.labels, trainer.data.num_classes
    return {k: fmean(figures(v, labels, classes)["balanced_accuracy"]) for k, v in named.items()}


def clearly_beaten(named: Mapping[str, Tensor], labels: Tensor) -> list[str]:
    right = {name: table == labels for name, table in named.items()}
    return [
        name
        for name, ours in right.items()
        if any(paired_difference(ours, x, labels)["outcome"] == "worse" for x in right.values())
    ]


def choose(
    trainer: Trainer, finalists: list[Line], racing: bool, cheap: Callable[[Policy], float] | None
) -> tuple[Team, dict[str, Any], dict[str, Method]]:
    """The policies to save by their files' names, what result.json says, and the method to use.

    A pretrained net is too slow for the early heats, so there a `cheap` score stands in.
    """
    s, data = trainer.settings, trainer.data

    def heat(runners: Team, share: float) -> dict[str, float]:
        if cheap:
            return {name: math.exp(cheap(policy)) for name, policy in runners.items()}
        seed = s.seed + 1000 + round(100 * share)  # fresh luck in each heat
        short = trainer.for_steps(math.ceil(share * trainer.steps), seed=seed, seeds=1)
        methods = {name: Method(policy) for name, policy in runners.items()}
        trials = run_trials(short, methods, HALVES[:1], label="race")
        return accuracies(trainer, answers(trials, "search_val"))

    own, rivals = {FOUND: join_best(finalists, s.keep)}, free_policies(trainer.fill)
    rival = {"TrivialAugment": rivals["TrivialAugment"]}
    if racing:
        free, turns = (
            within_ops(rivals, trainer),
            free_turns(trainer, tuple(TURNS) if "auto" in s.ops else space_of(s).ops),
        )
        (own, best_free), heats = race(
            [with_turns(nominees(finalists, s.keep, free), turns), free], heat
        )
        rival = best_free or rival
    ((entry, found),) = own.items()
    final = {FOUND: found, NONE: Policy([[("Invert", 0, 0)]], fill=trainer.fill), **rival}
    methods = {name: Method(policy) for name, policy in final.items()} | {NONE: Method()}
    files, use, crossing = {"policy": found}, FOUND, can_cross(trainer)
    summary: dict[str, Any] = {"verdict": None, "race": None}
    if racing or s.verdict:  # the last heat's models also give the verdict, on other images
        trials = run_trials(trainer, methods, CROSSED if crossing else HALVES)
        raced, judged = (answers(trials, half) for half in HALVES)
        files["rival-policy"] = next(iter(rival.values()))
    if racing:
        scores = accuracies(trainer, raced)
        use = max([NONE, *best_free, FOUND], key=scores.__getitem__)
        summary["race"] = {
            "winner": use,
            "found": entry,
            "heats": [*heats, {"share": 1, "accuracy": scores}],
        }
        files |= {"policy": final[use], "found-policy": found}
    if s.verdict:
        labels = crossed_labels(trainer)[1] if crossing else data.verdict_val.labels
        both = {name: torch.cat([raced[name], judged[name]], 1) for name in methods}
        beaten = clearly_beaten(both, torch.cat([data.search_val.labels, labels]))
        summary["verdict"] = judge(judged, labels, data.class_names, beaten=beaten)
        summary["verdict"]["cross_validated"], use = crossing, summary["verdict"]["use"]
    return files, summary, {use: methods[use]}
