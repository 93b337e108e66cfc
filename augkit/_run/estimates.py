"""How long a run will take, from a few real steps on every lane at once."""

import math
import time
from collections.abc import Callable

import torch

from augkit._run.bank import views_per_step
from augkit._run.checkpoints import remembered
from augkit._run.experiments import CROSSED, WEIGHTS, can_cross, steps_of
from augkit._run.frozen import BATCH
from augkit._run.lanes import count_lanes, side_by_side
from augkit._run.policy_search import reward_of, space_of
from augkit._run.trainer import Trainer
from augkit.evaluation import predict
from augkit.levels import LEVELS
from augkit.policy import Policy
from augkit.probe import Views, fit_head
from augkit.racing import HEATS

TIMED_SECONDS = 0.7
PPO_SECONDS = 0.15  # one round's update


def together(trainer: Trainer, work: Callable[[], object]) -> float:
    """Seconds for `work` on each lane. Cores share caches, so one lane alone would flatter it."""
    start = time.perf_counter()
    side_by_side(trainer, work, [()] * count_lanes(trainer))
    return time.perf_counter() - start


def seconds_per_view(trainer: Trainer) -> float:
    """For one image to pass a pretrained net's layers."""
    trunk, some = trainer.probe().trunk, trainer.data.train.images[: BATCH[trainer.device.type]]
    return (
        min(together(trainer, lambda: trunk.computed(some)) for _ in range(3))
        / BATCH[trainer.device.type]
    )


def seconds_per_step(trainer: Trainer) -> float:
    if trainer.frozen:  # its plain and mirrored images are known by then, and are about half
        return seconds_per_view(trainer) * trainer.batch_size * 0.7
    found: list[float] = []

    def timed() -> None:
        times: list[float] = []

        def watch(step: int) -> None:
            torch.get_device_module(trainer.device.type).synchronize()
            times.append(time.perf_counter())
            if times[-1] - times[0] > TIMED_SECONDS or step == trainer.steps:
                later = times[len(times) // 3 :]  # the first steps also choose their kernels
                found.append((later[-1] - later[0]) / max(1, len(later) - 1))
                raise StopIteration

        try:
            trainer.fit(trainer.model(), watch=watch)
        except StopIteration:
            return

    start = time.perf_counter()
    trainer.data.train.images[: trainer.batch_size]  # streamed files may take longer than the step
    reading = time.perf_counter() - start
    together(trainer, timed)
    return max(reading, *found)


def training_seconds(trainer: Trainer, groups: list[tuple[int, float]]) -> float:
    """For groups of trainings, each given as how many there are and their share of the steps."""
    if not groups:
        return 0.0
    whole, val = trainer.steps * seconds_per_step(trainer), trainer.data.val
    some, model = val.images[: trainer.batch_size], trainer.model()
    predict(model, some)
    scoring = together(trainer, lambda: predict(model, some)) * len(val) / len(some)
    lanes = count_lanes(trainer)
    return sum(math.ceil(count / lanes) * (share * whole + scoring) for count, share in groups)


def verdict_trainings(
    trainer: Trainer, methods: int, racing: bool = False
) -> list[tuple[int, float]]:
    heats = [(count, share) for count, (share, _) in zip((10, 4), HEATS, strict=True)]
    s, judging = trainer.settings, CROSSED if racing and can_cross(trainer) else ()
    last = [(methods * s.seeds, steps_of(trainer, judging) / trainer.steps)] * (racing or s.verdict)
    final = [(1, steps_of(trainer, WEIGHTS) / trainer.steps)] * (s.deliver != "none")
    return heats * (racing and s.reward != "bank") + last + final


def search_seconds(child: Trainer) -> tuple[float, float]:
    """What a search costs in any case, and what each candidate adds."""
    s, lanes = child.settings, count_lanes(child)
    if s.reward == "bank":
        views = views_per_step(child, space := space_of(s)) * len(space.ops) * LEVELS
        head, count = child.probe().head, views + min(len(child.data.train), s.child_images)
        features = torch.randn(count, head.in_features, generator=torch.Generator())
        bank = Views(features, torch.arange(count) % head.out_features, torch.arange(count))
        each = together(child, lambda: fit_head(head, bank))
        return views * seconds_per_view(child) + 25 * each, each + PPO_SECONDS / s.round_size
    shared, each = 0.0, training_seconds(child, [(1, 1)])
    if s.reward == "finetune":  # a short job's fixed costs count, so real ones are timed
        reward, policy = reward_of(child, child.model()), Policy.published("cifar10")
        shared, each = each, min(together(child, lambda: reward(policy, 0)) for _ in range(2))
    each *= math.ceil(s.round_size / lanes) / s.round_size
    return shared + each * s.finalists * s.rescores, each + PPO_SECONDS / s.round_size


def planned(child: Trainer, trainer: Trainer, racing: bool, spent: float) -> Trainer:
    """Say how long the search will take. A time budget becomes a stored number of candidates."""
    start, settings = time.perf_counter(), child.settings
    fixed, each = search_seconds(child)
    fixed += training_seconds(trainer, verdict_trainings(trainer, 3, racing))
    fixed += spent + time.perf_counter() - start

    def fitting() -> int:
        rounds = int((60 * (settings.minutes or 0) - fixed) / each / settings.round_size)
        if rounds < 1:
            raise ValueError(
                f"minutes={settings.minutes:g} is too few: the child, the race and the verdict "
                f"alone take about {minutes(fixed)}. Allow more, or set race=false, verdict=false"
            )
        return rounds * settings.round_size

    if settings.minutes:
        child = child.changed(candidates=remembered(child.path("candidates"), fitting))
    count, images = child.settings.candidates, child.data.train.images
    print(
        f"Scoring {count:,} policies on {len(images):,} of {len(trainer.data.train):,} training "
        f"images at {images.shape[3]}×{images.shape[2]} px: about {minutes(fixed + count * each)} "
        "in all",
        flush=True,
    )
    return child


def minutes(seconds: float) -> str:
    if seconds > 7200:
        return f"{seconds / 3600:,.0f} hours"
    return (
        f"{round(seconds / 60, 1 if seconds < 600 else None)} minutes"
        if seconds > 90
        else f"{seconds:.0f} seconds"
    )
