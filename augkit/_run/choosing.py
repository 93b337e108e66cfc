"""From a search's finalists to policy.json: the race, its last heat, and the verdict."""

import math
from collections.abc import Mapping
from statistics import fmean
from typing import Any

from torch import Tensor

from augkit._run.experiments import Method, answers, run_trials
from augkit._run.policy_search import space_of
from augkit._run.trainer import Trainer
from augkit.policy import Policy
from augkit.racing import Team, free_policies, nominees, race
from augkit.searching import Line, join_best
from augkit.verdicts import figures, judge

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


def choose(trainer: Trainer, finalists: list[Line], racing: bool) -> tuple[Team, dict[str, Any]]:
    """The policies to save, by their files' names, and what result.json says of the choice."""
    s, data = trainer.settings, trainer.data

    def heat(runners: Team, share: float) -> dict[str, float]:
        seed = s.seed + 1000 + round(100 * share)  # fresh luck in each heat
        short = trainer.for_steps(math.ceil(share * trainer.steps), seed=seed, seeds=1)
        methods = {name: Method(policy) for name, policy in runners.items()}
        trials = run_trials(short, methods, HALVES[:1], label="race")
        return accuracies(trainer, answers(trials, "search_val"))

    own, rivals = {FOUND: join_best(finalists, s.keep)}, free_policies(trainer.fill)
    rival = {"TrivialAugment": rivals["TrivialAugment"]}
    if racing:
        free = within_ops(rivals, trainer)
        (own, best_free), heats = race([nominees(finalists, s.keep, free), free], heat)
        rival = best_free or rival
    ((entry, found),) = own.items()
    final = {FOUND: found, NONE: Policy([[("Invert", 0, 0)]], fill=trainer.fill), **rival}
    summary: dict[str, Any] = {"verdict": None, "race": None}
    if racing or s.verdict:  # the last heat's models also give the verdict, on the other half
        methods = {name: Method(policy) for name, policy in final.items()} | {NONE: Method()}
        trials = run_trials(trainer, methods, HALVES)
    if s.verdict:
        named = answers(trials, "verdict_val")
        summary["verdict"] = judge(named, data.verdict_val.labels, data.class_names)
    if not racing:
        return {"policy": found}, summary
    scores = accuracies(trainer, answers(trials, "search_val"))
    winner = max([NONE, *best_free, FOUND], key=scores.__getitem__)
    heats.append({"share": 1, "accuracy": scores})
    summary["race"] = {"winner": winner, "found": entry, "heats": heats}
    return {"policy": final[winner], "found-policy": found}, summary
