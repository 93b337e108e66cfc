"""Ask, score, tell: the one loop behind PPO, the genetic algorithm and random search."""

import math
from collections.abc import Callable, Iterable, Sequence
from statistics import fmean
from typing import Any, NamedTuple, Protocol

from tqdm.auto import tqdm

from augkit.policy import Policy

Line = dict[str, Any]  # one line of a search's history
Score = Callable[[list, int], Iterable[float]]  # (candidates, the round's number) -> their scores
Watch = Callable[[list[Line]], None]  # is shown the history after each round


class Searcher(Protocol):
    """Anything that proposes candidates and learns from their scores. Higher is better."""

    def ask(self, count: int) -> list: ...

    def tell(self, candidates: list, scores: list[float]) -> dict[str, float] | None:
        """What this returns is logged."""


class Round(NamedTuple):
    number: int
    candidates: list
    scores: list[float]  # -inf where scoring gave no number
    log: dict[str, float]


def run_search(
    searcher: Searcher,
    score: Score,
    sizes: Sequence[int],
    record: Callable[[Round], list[Line]],
    watch: Watch | None = None,
) -> list[Line]:
    """Run one round for each size, and return the lines that `record` made of them."""
    history: list[Line] = []
    for number, size in enumerate(tqdm(sizes, "search", unit="round", smoothing=0.1)):
        candidates = list(searcher.ask(size))
        if len(candidates) != size:
            raise ValueError(f"the controller, asked for {size} candidates, gave {len(candidates)}")
        scores = [finite_or_last(one) for one in score(candidates, number)]
        log = searcher.tell(candidates, failures_last(scores)) or {}
        history += record(Round(number, candidates, scores, log))
        if watch:
            watch(history)
    return history


def search_policies(
    controller: Searcher, score: Score, candidates: int, round_size: int, watch: Watch | None = None
) -> list[Line]:
    """AutoAugment's search. Its history has a line for each policy that was scored."""

    def record(scored: Round) -> list[Line]:
        return [
            {"round": scored.number, "reward": for_json(r), **scored.log, "policy": p.to_dict()}
            for p, r in zip(scored.candidates, scored.scores, strict=True)
        ]

    sizes = [min(round_size, candidates - done) for done in range(0, candidates, round_size)]
    return run_search(controller, score, sizes, record, watch)


def rescored_finalists(history: list[Line], score: Score, count: int, rescores: int) -> list[Line]:
    """The best of many noisy scores owes much to luck, so the finalists meet fresh seeds."""
    first: dict[Policy, float] = {}
    for line in sorted((x for x in history if x["reward"] is not None), key=lambda x: -x["reward"]):
        if len(first) < count:
            first.setdefault(Policy.from_dict(line["policy"]), line["reward"])
    if not first:
        raise ValueError("every candidate's reward was NaN; lower the child's learning rate")
    turns = [list(map(finite_or_last, score(list(first), -1 - n))) for n in range(rescores)]
    means = map(fmean, zip(*turns or [list(first.values())], strict=True))
    return [
        {"reward": first[policy], "rescored": for_json(mean), "policy": policy.to_dict()}
        for policy, mean in sorted(zip(first, means, strict=True), key=lambda pair: -pair[1])
    ]


def join_best(finalists: list[Line], keep: int = 5) -> Policy:
    """The paper's result: the sub-policies of the five best policies, end to end."""
    return Policy.join(Policy.from_dict(line["policy"]) for line in finalists[:keep])


def finite_or_last(score: float) -> float:
    return float(score) if math.isfinite(score) else -math.inf


def failures_last(scores: list[float]) -> list[float]:
    """Put failed candidates just below the others: an infinity would wreck a gradient."""
    finite = [score for score in scores if score > -math.inf] or [0.0]
    floor = min(finite) - ((max(finite) - min(finite)) / len(finite) or 1e-3)
    return [max(score, floor) for score in scores]


def for_json(score: float) -> float | None:
    return score if math.isfinite(score) else None
