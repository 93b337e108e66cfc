"""`search`, `evolve`, `train` and `compare`.

Each takes data as `load_dataset` does, a folder, and any setting by name. Called again, it carries
on where it stopped. With `subfolder=True` it works in a folder under `out` that is named by a hash
of its inputs, so a changed run gets a new folder and an equal one is reused.
"""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from augkit.autoaugment.policy import Policy
from augkit.autoaugment.steps import search_policy, search_seconds, space_of
from augkit.experiments import Method, run_trials
from augkit.ops import OPS
from augkit.patchmix.fitness import PatchFitness, examples_by_class
from augkit.patchmix.genetic import Individual
from augkit.patchmix.guide import Guide
from augkit.patchmix.steps import check_fit, evolve_guide, train_f_t, unsearched_guide
from augkit.preparing import carry_out, prepare
from augkit.results import Result
from augkit.runs import remembered, save_state
from augkit.searching import Line, Searcher
from augkit.signatures import digest_of, signature
from augkit.training import Trainer
from augkit.verdicts import figures, judge

Watch = Callable[[list[Line]], None]  # is shown the history after each round


def search(
    data: Any,
    out: str | Path,
    *,
    controller: str | Searcher = "ppo",
    reward: str | Callable[[Policy], float] | None = None,
    watch: Watch | None = None,
    subfolder: bool = False,
    **settings: Any,
) -> Result:
    """Search for a policy, and judge it against no policy and TrivialAugment."""
    own_controller = own_or_named(settings, "controller", controller)
    own_reward = own_or_named(settings, "reward", reward)
    trainer = prepare(data, **settings)
    inputs = {"own controller": signature(own_controller), "own reward": signature(own_reward)}
    inputs["own ops"] = own_ops(space_of(trainer.settings).ops)
    if own_reward and trainer.settings.minutes:
        raise ValueError("`minutes` cannot time a reward of your own; set `candidates`")

    def work(trainer: Trainer, out: Path) -> dict[str, Any]:
        child = trainer.for_child()
        if not own_reward:
            child = planned(child, trainer)
        policy, finalists = search_policy(child, own_controller, own_reward, out, watch)
        policy = replace(policy, size=tuple(trainer.data.train.images.shape[2:]))  # type: ignore[arg-type]
        keep_until_judged(policy, out / "state" / "policy.json")
        rivals = {"no policy": Method(), "TrivialAugment": Method("trivial")}
        verdict = verdict_on(trainer, {"found policy": Method(policy), **rivals})
        policy.save(out / "policy.json")
        return {"verdict": verdict, "candidates": child.settings.candidates, "finalists": finalists}

    return reported(carry_out("search", trainer, out, subfolder, inputs, work), trainer)


def evolve(
    data: Any,
    out: str | Path,
    *,
    breeder: str | Searcher = "genetic",
    fitness: Callable[[Guide], float] | None = None,
    watch: Watch | None = None,
    subfolder: bool = False,
    **settings: Any,
) -> Result:
    """PatchMix's steps 1 to 4, then a verdict against no mixing and Random PatchMix."""
    own_breeder = own_or_named(settings, "breeder", breeder)
    trainer = prepare(data, **settings)
    names, grid = trainer.data.class_names, trainer.settings.grid
    check_fit(trainer)
    if not fitness:
        check_fit(trainer.changed(flip=False).for_child(all_images=True))
        examples_by_class(trainer.data.search_val, names, 1)

    def own_fitness(population: list[Individual]) -> list[float]:
        return [fitness(Guide(grid, names, one)) for one in population] if fitness else []

    def work(trainer: Trainer, out: Path) -> dict[str, Any]:
        child, score = trainer.for_child(all_images=True), own_fitness
        if not fitness:
            seconds = child.seconds_per_step() * child.steps + verdict_seconds(trainer, 4)
            print(f"About {minutes(seconds)} of training, and the generations on top")
            score = PatchFitness(train_f_t(child), child.data.search_val, names, child.settings)
        guide, _ = evolve_guide(score, names, trainer.settings, own_breeder, out, watch)
        keep_until_judged(guide, out / "state" / "guide.json")
        methods = {
            "found guide": Method(mix=guide),
            "no mixing": Method(),
            "Random PatchMix": Method(mix="patchmix"),
            "unsearched guide": Method(mix=unsearched_guide(names, trainer.settings)),
        }
        verdict = verdict_on(trainer, methods, controls=["unsearched guide"])
        guide.save(out / "guide.json")
        return {"verdict": verdict}

    inputs = {"own breeder": signature(own_breeder), "own fitness": signature(fitness)}
    return reported(carry_out("evolve", trainer, out, subfolder, inputs, work), trainer)


def train(
    data: Any,
    out: str | Path,
    *,
    policy: str | Path | Policy = "none",
    mix: str | Path | Guide = "none",
    subfolder: bool = False,
    **settings: Any,
) -> Result:
    """Train the final model with a policy and a mix, once for each seed, and test it."""
    method = Method(policy, mix)

    def work(trainer: Trainer, out: Path) -> dict[str, Any]:
        (outcomes,) = run_trials(trainer, {"": method}, ("val", "test"), keep_weights=True).values()
        save_state(out / "model.pt", outcomes[0]["weights"])
        return scores(trainer, outcomes) | method.describe()

    trainer = prepare(data, **settings)
    return carry_out("train", trainer, out, subfolder, checked(method, trainer), work)


def compare(
    data: Any,
    out: str | Path,
    methods: Mapping[str, Method],
    *,
    subfolder: bool = False,
    **settings: Any,
) -> Result:
    """`train` for several named methods at once, with one recipe and the same seeds."""

    def work(trainer: Trainer, out: Path) -> dict[str, Any]:
        trials = run_trials(trainer, methods, ("val", "test"))
        return {"methods": {name: scores(trainer, outcomes) for name, outcomes in trials.items()}}

    trainer = prepare(data, **settings)
    inputs = {"methods": [[name, checked(method, trainer)] for name, method in methods.items()]}
    return carry_out("compare", trainer, out, subfolder, inputs, work)


def own_or_named(settings: dict[str, Any], name: str, value: Any) -> Any:
    """A name becomes a setting. Anything else is the user's own, and is returned."""
    if isinstance(value, str):
        settings[name] = value
        return None
    return value


def own_ops(ops: Iterable[str]) -> str | None:
    return ", ".join(str(signature(OPS[op].function)) for op in ops if OPS[op].function) or None


def checked(method: Method, trainer: Trainer) -> dict[str, Any]:
    """Check that a method suits the data, and return what tells it from any other."""
    method.check(trainer)
    ops = method.policy.op_usage() if isinstance(method.policy, Policy) else ()
    named = {k: v if isinstance(v, str) else digest_of(v) for k, v in method.describe().items()}
    return named | {"own ops": own_ops(ops)}


def scores(trainer: Trainer, outcomes: list[dict]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for name in ("val", "test"):
        answers = torch.stack([outcome[name] for outcome in outcomes])
        measured = figures(answers, trainer.data.splits[name].labels, trainer.data.num_classes)
        found |= {f"{name}_{key}": value for key, value in measured.items()}
    return found


def keep_until_judged(found: Policy | Guide, path: Path) -> None:
    """The verdict can take hours, or fail, and the search's result must outlive that."""
    found.save(path)
    print(f"Search done. Until the run ends, its result is in state/{path.name}", flush=True)


def verdict_on(
    trainer: Trainer, methods: Mapping[str, Method], controls: Sequence[str] = ()
) -> dict[str, Any] | None:
    if not trainer.settings.verdict:
        return None
    trials = run_trials(trainer, methods, ("verdict_val",))
    answers = {name: torch.stack([o["verdict_val"] for o in trials[name]]) for name in trials}
    return judge(answers, trainer.data.verdict_val.labels, trainer.data.class_names, controls)


def verdict_seconds(trainer: Trainer, methods: int) -> float:
    if not trainer.settings.verdict:
        return 0.0
    turns = math.ceil(methods * trainer.settings.seeds / trainer.lanes)
    return turns * trainer.steps * trainer.seconds_per_step()


def planned(child: Trainer, trainer: Trainer) -> Trainer:
    """Say how long the search will take. A time budget becomes a stored number of candidates."""
    settings, (fixed, each) = child.settings, search_seconds(child)
    fixed += verdict_seconds(trainer, 3)

    def fitting() -> int:
        rounds = int((60 * (settings.minutes or 0) - fixed) / each / settings.round_size)
        if rounds < 1:
            raise ValueError(
                f"minutes={settings.minutes:g} is too few: the child and the verdict alone take "
                f"about {minutes(fixed)}. Allow more, or set verdict=false"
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
    return f"{seconds / 60:.0f} minutes" if seconds > 90 else f"{seconds:.0f} seconds"


def reported(result: Result, trainer: Trainer) -> Result:
    if not (result.out / "report.html").exists():
        from augkit.show.report import write_run_report  # matplotlib is slow to load

        write_run_report(result, trainer.data)
    return result
