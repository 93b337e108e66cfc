"""AutoAugment's search, set up as the settings say."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

from torch import nn

from augkit._run import journal
from augkit._run.lanes import run_all, train_once
from augkit._run.settings import Settings
from augkit._run.trainer import Trainer
from augkit.controller import RandomSearch, Space
from augkit.ops import PAPER_OPS, PHOTO_OPS, TORCHVISION_OPS, op_name
from augkit.policy import AutoAugment, Policy
from augkit.ppo import PPO
from augkit.rewards import fine_tune_reward, scratch_reward, uniform_policy
from augkit.searching import Line, Score, Searcher, Watch, rescored_finalists, search_policies
from augkit.seeding import seed_for

OP_GROUPS = {"all": PAPER_OPS, "torchvision": TORCHVISION_OPS, "photo": PHOTO_OPS}
OP_GROUPS["auto"] = TORCHVISION_OPS  # for photos, `prepare` adds the other six
TUNED_ON = 1000  # validation images that score a fine-tune; more would cost as much as its steps


def space_of(settings: Settings, fill: int = 128) -> Space:
    ops = [op for word in settings.ops for op in OP_GROUPS.get(word.lower()) or [op_name(word)]]
    return Space(tuple(dict.fromkeys(ops)), settings.scale, fill)


def controller_of(space: Space, s: Settings) -> Searcher:
    if s.controller == "random":
        return RandomSearch(space, s.seed)
    learning = s.ppo_lr, s.clip, s.passes, s.entropy_weight, s.baseline_weight
    return PPO(space, s.seed, *learning, s.normalise_advantages)


def fit_with(trainer: Trainer, model: nn.Module, policy: Policy, seed: int) -> None:
    """A model may come from the host, so that a Ray worker can be sent one."""
    trainer.fit(model.to(trainer.device), AutoAugment(policy, **trainer.base), seed)


def reward_of(child: Trainer, shared: nn.Module | None = None) -> Callable[[Policy, int], float]:
    s, val = child.settings, child.data.search_val
    if shared is None:
        return partial(scratch_reward, child.model, partial(fit_with, child), val)
    tuner = child.for_steps(s.tune_steps, lr=s.tune_lr)
    val = val.sample(max(TUNED_ON, child.data.num_classes), s.split_seed)
    return partial(fine_tune_reward, shared.cpu(), partial(fit_with, tuner), val)


def scorer(child: Trainer, space: Space, own: Callable[[Policy], float] | None = None) -> Score:
    """Score policies side by side. A round's candidates share a seed, so luck treats them alike."""
    s, shared = child.settings, None
    if own and (s.pretrained or not (s.workers or s.ray_address)):
        return lambda policies, _: list(map(own, policies))  # it may not be safe in threads
    if s.reward == "finetune" and not own:
        shared = child.model(s.seed)
        train_once(child, "child", shared, AutoAugment(uniform_policy(space), **child.base))
    reward = (lambda policy, _: own(policy)) if own else reward_of(child, shared)

    def score(policies: list[Policy], number: int) -> list[float]:
        seed = seed_for(s.seed, "round", min(number, 0) if shared else number)
        return run_all(child, reward, [(policy, seed) for policy in policies])

    return score


def find_finalists(
    child: Trainer,
    out: Path,
    controller: Searcher | None = None,
    reward: Callable[[Policy], float] | None = None,
    watch: Watch | None = None,
) -> list[Line]:
    """Run the search in `out`, or carry on with it, and return its finalists, best first."""
    s, space = child.settings, space_of(child.settings, child.fill)
    score = journal.replaying(scorer(child, space, reward), out)
    controller, watch = controller or controller_of(space, s), journal.logging(watch, out)
    history = search_policies(controller, score, s.candidates, s.round_size, watch)
    return rescored_finalists(history, score, max(s.finalists, s.keep), s.rescores)


def as_judged(policy: Policy, trainer: Trainer) -> Policy:
    """The policy, with a record of the size and the base augmentation that it is trained with."""
    return replace(policy, size=tuple(trainer.data.train.images.shape[2:]), **trainer.base)  # type: ignore[arg-type]
