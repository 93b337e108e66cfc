"""Real trainings make the last choice: nominees race, in longer and longer runs from scratch."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from augkit.policy import PUBLISHED, Policy
from augkit.searching import Line, join_best

HEATS = ((0.25, 2), (0.5, 1))  # the share of a full training, and how many of each team go on
Team = dict[str, Policy]
TITLES = {"cifar10": "CIFAR-10", "svhn": "SVHN", "imagenet": "ImageNet"}


def free_policies(fill: int) -> Team:
    """What anyone can have without a search. Having no policy is the sixth."""
    free = {"TrivialAugment": Policy.trivial(), "RandAugment": Policy.rand()}
    free |= {f"{TITLES[name]} policy": Policy.published(name) for name in PUBLISHED}
    return {name: replace(policy, fill=fill) for name, policy in free.items()}


def nominees(finalists: list[Line], keep: int, free: Team) -> Team:
    """The paper's join of the best, all finalists, and the best with each published policy."""
    best = join_best(finalists, keep)
    team = {f"best {keep}": best, f"best {len(finalists)}": join_best(finalists, len(finalists))}
    for name, policy in free.items():
        if policy.scale == best.scale:
            team[f"best {keep} + {name}"] = best + replace(policy, fill=best.fill)
    return team


def with_turns(team: Team, ops: Sequence[str]) -> Team:
    """Each policy, and then a coin for each of these ops, on every image."""
    steps = tuple((op, 0.5, 0) for op in ops)
    return {
        " + ".join([name, *ops]): replace(one, sub_policies=[x + steps for x in one.sub_policies])  # type: ignore[arg-type]
        for name, one in team.items()
    }


def race(
    teams: list[Team], accuracies: Callable[[Team, float], Mapping[str, float]]
) -> tuple[list[Team], list[Line]]:
    """Each team's winner, and every heat's accuracies.

    A short training favours mild policies, so the teams meet each other only at full length.
    """
    heats = []
    for share, go_on in HEATS:
        runners = {name: one for team in teams if len(team) > go_on for name, one in team.items()}
        scores = accuracies(runners, share)
        heats.append({"share": share, "accuracy": dict(scores)})
        ranked = [sorted(team, key=lambda name: -scores.get(name, 0)) for team in teams]
        teams = [{name: t[name] for name in r[:go_on]} for t, r in zip(teams, ranked, strict=True)]
    return teams, heats
