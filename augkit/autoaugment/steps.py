"""The policy search from end to end: score candidates, check the finalists, join the best."""

import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from statistics import fmean

from augkit.autoaugment.controller import RandomSearch, Space
from augkit.autoaugment.policy import Policy
from augkit.autoaugment.ppo import PPO
from augkit.autoaugment.rewards import SEEN_IMAGES, FineTuneReward, ScratchReward
from augkit.ops import PAPER_OPS, TORCHVISION_OPS, op_name
from augkit.runs import remembered
from augkit.searching import Line, Round, Searcher, finite_or_last, for_json, run_search
from augkit.seeding import seed_for
from augkit.settings import Settings
from augkit.training import Job, Trainer, predict

Score = Callable[[list[Policy], int], list[float]]  # (policies, round) -> their rewards
OP_GROUPS = {"all": PAPER_OPS, "torchvision": TORCHVISION_OPS}


def space_of(settings: Settings, fill: int = 128) -> Space:
    ops = [op for word in settings.ops for op in OP_GROUPS.get(word.lower()) or [op_name(word)]]
    return Space(tuple(dict.fromkeys(ops)), settings.scale, fill)


def scorer(child: Trainer, space: Space, own: Callable[[Policy], float] | None = None) -> Score:
    """Score policies side by side. A round's candidates share a seed, so luck treats them alike."""
    settings = child.settings
    scratch = settings.reward == "scratch"
    reward: Callable[[Policy, int], Job[float]]
    if own and not (settings.workers or settings.ray_address):
        return lambda policies, _: list(map(own, policies))  # it may not be safe in threads
    if own:
        reward = partial(as_job, own)
    else:
        reward = ScratchReward(child) if scratch else FineTuneReward(child, space)

    def score(policies: list[Policy], number: int) -> list[float]:
        seed = seed_for(settings.seed, "round", number if scratch else min(number, 0))
        return child.map(reward, [(policy, seed) for policy in policies])

    return score


def as_job(reward: Callable[[Policy], float], policy: Policy, seed: int) -> Job[float]:
    yield 0
    return reward(policy)


def round_sizes(candidates: int, size: int) -> list[int]:
    return [min(size, candidates - done) for done in range(0, candidates, size)]


def history_lines(scored: Round) -> list[Line]:
    return [
        {"round": scored.number, "reward": for_json(reward), **scored.log, "policy": p.to_dict()}
        for p, reward in zip(scored.candidates, scored.scores, strict=True)
    ]


def rescored_finalists(history: list[Line], score: Score, child: Trainer) -> list[Line]:
    """The best of many noisy scores owes much to luck, so the finalists meet fresh seeds."""
    first_reward: dict[Policy, float] = {}
    for line in sorted((x for x in history if x["reward"] is not None), key=lambda x: -x["reward"]):
        first_reward.setdefault(Policy.from_dict(line["policy"]), line["reward"])
        if len(first_reward) == max(child.settings.finalists, child.settings.keep):
            break
    if not first_reward:
        raise ValueError("every candidate's reward was NaN; lower the child's learning rate")
    policies = list(first_reward)

    def again(turn: int) -> list[float]:
        def compute() -> list[float]:
            return [finite_or_last(reward) for reward in score(policies, -turn)]

        return remembered(child.path(f"finalists-{turn}"), compute)

    turns = [again(turn + 1) for turn in range(child.settings.rescores)]
    means = [
        fmean(rewards) for rewards in zip(*turns or [list(first_reward.values())], strict=True)
    ]
    return [
        {"reward": first_reward[policy], "rescored": for_json(mean), "policy": policy.to_dict()}
        for policy, mean in sorted(zip(policies, means, strict=True), key=lambda pair: -pair[1])
    ]


def search_policy(
    child: Trainer,
    controller: Searcher | None = None,
    reward: Callable[[Policy], float] | None = None,
    out: Path | None = None,
    watch: Callable[[list[Line]], None] | None = None,
) -> tuple[Policy, list[Line]]:
    """The best policies of a search joined into one, and the finalists, best first."""
    settings, space = child.settings, space_of(child.settings, child.fill)
    if controller is None:
        learns = settings.controller == "ppo"
        controller = PPO(space, settings) if learns else RandomSearch(space, settings.seed)
    score = scorer(child, space, reward)
    sizes = round_sizes(settings.candidates, settings.round_size)
    history = run_search(controller, score, sizes, history_lines, out, watch)
    finalists = rescored_finalists(history, score, child)
    best = Policy.join(Policy.from_dict(line["policy"]) for line in finalists[: settings.keep])
    return replace(best, **child.base), finalists


def search_seconds(child: Trainer) -> tuple[float, float]:
    """Roughly what a search costs in any case, and what each candidate adds."""
    settings = child.settings
    whole_child = child.seconds_per_step() * child.steps

    def fine_tune() -> Job[None]:  # a short job's fixed costs count, so real ones are timed
        yield from child.job(model := child.model(), steps=settings.tune_steps)
        predict(model, child.data.search_val.images)
        predict(model, child.data.train.images[:SEEN_IMAGES])

    if settings.reward == "scratch":
        shared_child, each = 0.0, whole_child / child.lanes
    else:
        start = time.perf_counter()
        child.run([fine_tune() for _ in range(child.lanes)])
        shared_child, each = whole_child, (time.perf_counter() - start) / child.lanes
    return shared_child + each * settings.finalists * settings.rescores, each
