"""`search`, `evolve`, `train` and `compare`.

Each takes data as `load_dataset` does, a folder, and any setting by name. Called again, it carries
on where it stopped. With `subfolder=True` it works in a folder under `out` that is named by a hash
of its inputs, so a changed run gets a new folder and an equal one is reused.
"""

import time
from collections.abc import Callable, Collection, Iterable, Mapping
from pathlib import Path
from typing import Any

from augkit._run import estimates, journal
from augkit._run.bank import Bank
from augkit._run.choosing import choose
from augkit._run.delivering import deliver, final_task
from augkit._run.evolution import (
    breeder_of,
    check_fit,
    check_held_out,
    fitness_images,
    fitness_of,
    train_f_t,
    unsearched_guide,
)
from augkit._run.experiments import answers, run_trials
from augkit._run.methods import POLICIES, Method
from augkit._run.policy_search import as_judged, find_finalists, space_of
from augkit._run.preparing import carry_out, prepare
from augkit._run.results import Result
from augkit._run.trainer import Trainer
from augkit.genetic import Individual, evolve_guide
from augkit.guide import Guide
from augkit.ops import OPS
from augkit.policy import Policy
from augkit.searching import Searcher, Watch, join_best
from augkit.verdicts import figures, judge, paired_difference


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
    """Search for a policy, race it against the free ones, judge it, and train the model to use."""
    started = time.perf_counter()
    own_controller = own_or_named(settings, "controller", controller)
    own_reward = own_or_named(settings, "reward", reward)
    trainer = prepare(data, **settings)
    own = {"own controller": own_controller, "own reward": own_reward}
    own["own ops"] = own_ops(space_of(trainer.settings).ops)
    if own_reward and trainer.settings.minutes:
        raise ValueError("`minutes` cannot time a reward of your own; set `candidates`")
    racing = trainer.settings.race and not own_reward  # a reward of one's own has the last word

    def work(trainer: Trainer, out: Path) -> dict[str, Any]:
        banked = trainer.settings.reward == "bank" and not own_reward
        child = trainer if banked else trainer.for_child()
        if not own_reward:
            child = estimates.planned(child, trainer, racing, time.perf_counter() - started)
        cheap = Bank(child, space_of(child.settings, child.fill)).reward if banked else None
        finalists = find_finalists(child, out, own_controller, own_reward or cheap, watch)
        best = join_best(finalists, trainer.settings.keep)
        keep_until_judged(as_judged(best, trainer), out / "state" / "policy.json")
        policies, choice, use = choose(trainer, finalists, racing, cheap)
        ((title, method),) = use.items()
        choice |= deliver(trainer, method, title, out)
        for name, policy in {"controller-policy": best, **policies}.items():
            as_judged(policy, trainer).save(out / f"{name}.json")
        return choice | {"candidates": child.settings.candidates, "finalists": finalists}

    return carry_out("search", trainer, out, subfolder, {}, own, work)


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
        check_held_out(trainer)

    def own_fitness(population: list[Individual]) -> list[float]:
        return [fitness(Guide(grid, names, one)) for one in population] if fitness else []

    def work(trainer: Trainer, out: Path) -> dict[str, Any]:
        s, child, score = trainer.settings, trainer.for_child(all_images=True), own_fitness
        if not fitness:
            seconds = estimates.training_seconds(child, [(1, 1)])
            seconds += estimates.training_seconds(trainer, estimates.verdict_trainings(trainer, 4))
            print(f"About {estimates.minutes(seconds)} of training, and the generations on top")
            score = fitness_of(train_f_t(child), fitness_images(child), names, s)
        guide, _ = evolve_guide(
            own_breeder or breeder_of(len(names), s),
            journal.replaying(lambda population, _: score(population), out),
            *(names, s.population, s.generations, journal.logging(watch, out)),
        )
        keep_until_judged(guide, out / "state" / "guide.json")
        methods = rivals_of(guide, trainer)
        verdict = verdict_on_guide(trainer, methods) if s.verdict else None
        use = verdict["use"] if verdict else "found guide"
        delivered = deliver(trainer, methods[use], use, out)
        guide.save(out / "guide.json")
        return {"verdict": verdict, **delivered}

    own = {"own breeder": own_breeder, "own fitness": fitness}
    return carry_out("evolve", trainer, out, subfolder, {}, own, work, mixing=True)


def train(
    data: Any,
    out: str | Path,
    *,
    policy: str | Path | Policy | Callable = "none",
    mix: str | Path | Guide = "none",
    subfolder: bool = False,
    **settings: Any,
) -> Result:
    """Train the final model with a policy and a mix, once for each seed, and test it."""
    method = Method(policy, mix)

    def work(trainer: Trainer, out: Path) -> dict[str, Any]:
        trials = run_trials(
            trainer, {"": method}, ("val", "test"), also=final_task(trainer, method)
        )
        delivered = deliver(trainer, method, method.title(), out)
        return scores(trainer, trials)[""] | method.describe() | delivered

    trainer = prepare(data, **settings)
    own = checked([method], trainer)
    return carry_out("train", trainer, out, subfolder, method.names(), own, work, mix != "none")


def compare(
    data: Any,
    out: str | Path,
    methods: Mapping[str, Method] | None = None,
    *,
    subfolder: bool = False,
    **settings: Any,
) -> Result:
    """`train` for several named methods at once, with one recipe and the same seeds.

    By default these are the six free policies.
    """
    methods = {name: Method(name) for name in POLICIES} if methods is None else methods
    if not methods or not all(isinstance(one, Method) for one in methods.values()):
        raise TypeError("methods has to map names to augkit.Method(policy, mix)")

    def work(trainer: Trainer, out: Path) -> dict[str, Any]:
        trials = run_trials(trainer, methods, ("val", "test"))
        found, labels = scores(trainer, trials), trainer.data.test.labels
        right = {name: named == labels for name, named in answers(trials, "test").items()}
        for ours, method in found.items():
            others = {name: theirs for name, theirs in right.items() if name != ours}
            against = {k: paired_difference(right[ours], v, labels) for k, v in others.items()}
            method["test_against"] = against
        return {"methods": found}

    trainer = prepare(data, **settings)
    own = checked(methods.values(), trainer)
    listed = [[name, method.names() | {"own ops": None}] for name, method in methods.items()]
    mixing = any(method.mix != "none" for method in methods.values())
    return carry_out("compare", trainer, out, subfolder, {"methods": listed}, own, work, mixing)


def own_or_named(settings: dict[str, Any], name: str, value: Any) -> Any:
    """A name becomes a setting. Anything else is the user's own, and is returned."""
    if isinstance(value, str):
        settings[name] = value
        return None
    return value


def own_ops(ops: Iterable[str]) -> dict[str, Callable] | None:
    return {op: OPS[op].function for op in ops if OPS[op].own} or None


def checked(methods: Collection[Method], trainer: Trainer) -> dict[str, Any]:
    """Check that the methods suit the data, and return the user's own code in them."""
    ops: list[str] = []
    transforms = [method.policy for method in methods if callable(method.policy)]
    for method in methods:
        method.check(trainer)
        ops += method.policy.op_usage() if isinstance(method.policy, Policy) else ()
    return {"own ops": own_ops(ops)} | ({"own transforms": transforms} if transforms else {})


def scores(trainer: Trainer, trials: dict[str, list[dict]]) -> dict[str, dict[str, Any]]:
    found: dict[str, dict[str, Any]] = {name: {} for name in trials}
    for split in ("val", "test"):
        for name, named in answers(trials, split).items():
            measured = figures(named, trainer.data.splits[split].labels, trainer.data.num_classes)
            found[name] |= {f"{split}_{key}": value for key, value in measured.items()}
    return found


def keep_until_judged(found: Policy | Guide, path: Path) -> None:
    """The verdict can take hours, or fail, and the search's result must outlive that."""
    found.save(path)
    print(f"Search done. Until the run ends, its result is in state/{path.name}", flush=True)


def rivals_of(guide: Guide, trainer: Trainer) -> dict[str, Method]:
    return {
        "found guide": Method(mix=guide),
        "no mixing": Method(),
        "Random PatchMix": Method(mix="patchmix"),
        "unsearched guide": Method(
            mix=unsearched_guide(trainer.data.class_names, trainer.settings)
        ),
    }


def verdict_on_guide(trainer: Trainer, methods: dict[str, Method]) -> dict[str, Any]:
    named = answers(run_trials(trainer, methods, ("verdict_val",)), "verdict_val")
    return judge(
        named, trainer.data.verdict_val.labels, trainer.data.class_names, ["unsearched guide"]
    )
