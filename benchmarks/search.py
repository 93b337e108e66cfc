"""Whole searches against the six free policies and against random search, in test accuracy.

    python benchmarks/search.py NAME DATA [--searches 3] [--no-random] [options of augkit search]

Training seed k takes the policy of search k, so an interval also covers how searches differ.
Searches share equal trainings, so only the first one's time counts. The record is NAME.
"""

import argparse
import io
import re
import sys
from contextlib import redirect_stdout
from pathlib import Path
from statistics import fmean
from typing import Any

import torch
from record import shared_models, write

import augkit
from augkit import Method, Policy, Result
from augkit._run import cli
from augkit._run.experiments import answers, run_trials
from augkit._run.flip import settled
from augkit._run.preparing import prepare
from augkit.racing import free_policies
from augkit.verdicts import paired_difference

SEEDS = 3


def searched(out: Path, **options: Any) -> Result:
    """Keeps what the search printed, which holds its estimate of the time."""
    with redirect_stdout(printed := io.StringIO()):
        result = augkit.search(out=out, **options)
    if not (out / "printed.txt").exists():
        (out / "printed.txt").write_text(printed.getvalue(), "utf-8")
    print(out, result, sep="\n", flush=True)
    return result


def bare(policy: Policy) -> Method:
    """As the race names it, so that the race's trainings are shared."""
    used = any(policy.op_usage().values())
    return Method(Policy(policy.sub_policies, policy.scale, policy.fill)) if used else Method()


def main(name: str, searches: int, random: bool, rivals: list[str] | None, options: dict) -> dict:
    def each(kind: str, **changes: Any) -> list[Result]:
        folders = (Path("runs", name, f"{kind}-{seed}") for seed in range(searches))
        return [searched(out, **options | changes, seed=n) for n, out in enumerate(folders)]

    ppo = each("ppo")
    guessed = each("random", controller="random", race=False, verdict=False) if random else []
    trainer, flip = settled(prepare(**options))
    free = {"no policy": Method()} | {k: Method(v) for k, v in free_policies(trainer.fill).items()}
    free = {rival: free[rival] for rival in rivals or free}
    tables: dict[str, list] = {}
    for seed in range(SEEDS):
        run = ppo[seed % searches]
        methods = free | {"policy.json": bare(run.policy), "PPO": bare(run.controller_policy)}
        methods |= {"random search": bare(guessed[seed % searches].policy)} if random else {}
        trials = run_trials(trainer.changed(seed=seed, seeds=1), methods, ("test",))
        for method, named in answers(trials, "test").items():
            tables.setdefault(method, []).append(named[0] == trainer.data.test.labels)
    right = {method: torch.stack(rows) for method, rows in tables.items()}
    accuracy = {method: table.double().mean(1).tolist() for method, table in right.items()}
    best, alike = max(free, key=lambda rival: fmean(accuracy[rival])), 0 * trainer.data.test.labels
    pairs = {
        "best rival": ("policy.json", best),
        "TrivialAugment": ("policy.json", "TrivialAugment"),
    }
    pairs |= {"random search": ("PPO", "random search")} if random else {}
    printed = (ppo[0].out / "printed.txt").read_text("utf-8")
    return {
        **{key: ppo[0][key] for key in ("data", "fingerprint", "images", "steps", "versions")},
        "seeds": list(range(SEEDS)),
        "flip": flip,
        "threads": torch.get_num_threads(),
        "wall_time": ppo[0]["wall_time"],
        "estimate": re.findall(r"about (.*) in all", printed)[0],
        "settings": ppo[0]["settings"],
        "accuracy": accuracy,
        "best_rival": best,
        "leads": {k: paired_difference(right[a], right[b], alike) for k, (a, b) in pairs.items()},
        "races": [run["race"] for run in ppo],
        "verdicts": [
            run.verdict and {k: run.verdict[k] for k in ("outcome", "use")} for run in ppo
        ],
        "op_usage": [
            {k: round(v, 3) for k, v in run.controller_policy.op_usage().items()} for run in ppo
        ],
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("name")
    parser.add_argument("--searches", type=int, default=SEEDS)
    parser.add_argument("--random", action=argparse.BooleanOptionalAction, default=True)
    parser.add_argument("--rivals", nargs="+", help="fewer than all six, by name")
    ours, rest = parser.parse_known_args()
    given = vars(cli.build_parser().parse_args(["search", *rest, "--out", ours.name]))
    del given["command"], given["out"]
    with shared_models([]):
        figures = main(**vars(ours), options=given)
    device = "cuda" if torch.cuda.is_available() and given.get("device") != "cpu" else "cpu"
    write(ours.name, ["python", "benchmarks/search.py", *sys.argv[1:]], device, figures)
