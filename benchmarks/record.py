"""Run one augkit command, and keep its figures as a recorded run in data/results/.

    python benchmarks/record.py NAME train datasets/reduced-cifar10.npz --policy cifar10 --seeds 5

The run's folder is runs/NAME, so later commands can name runs/NAME/policy.json.
"""

import json
import os
import shlex
import subprocess
import sys
from itertools import pairwise
from pathlib import Path

from augkit import Result
from augkit._run import cli
from augkit._run.devices import hardware
from augkit.course.claims import RECORDS

KEPT = ["data", "fingerprint", "images", "seeds", "flip", "versions", "wall_time", "candidates"]
KEPT += ["steps", "race"]
KEPT += ["val_accuracy", "test_accuracy"]


def commit() -> str:
    """AUGKIT_COMMIT stands in for git on a machine that has only a copy of the files."""
    describe = ["git", "describe", "--always"]
    return os.environ.get("AUGKIT_COMMIT") or subprocess.check_output(describe, text=True).strip()


def write(name: str, command: list[str], device: str, figures: dict) -> None:
    origin = {"command": shlex.join(command), "commit": commit(), "hardware": hardware(device)}
    record = {"format": 1, **origin, **figures}
    lines = [f" {json.dumps(key)}: {json.dumps(value)}" for key, value in record.items()]
    (RECORDS / f"{name}.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


def pair_lives(history: list[dict]) -> list[list[int]]:
    """[class, class, first, last] for each stretch of generations that a pair was in the best."""
    held = [set(), *(set(map(tuple, line["pairs"])) for line in history), set()]
    born, lives = {}, []
    for generation, (before, now) in enumerate(pairwise(held)):
        born |= dict.fromkeys(now - before, generation)
        lives += [[*pair, born[pair], generation - 1] for pair in sorted(before - now)]
    return lives


def figures_of(result: Result) -> dict:
    figures = {key: result[key] for key in KEPT if key in result.summary}
    figures["settings"] = result["settings"]
    if verdict := result.verdict:
        accuracy = {name: m["balanced_accuracy"] for name, m in verdict["methods"].items()}
        figures["verdict"] = {key: verdict[key] for key in ("outcome", "use", "against")}
        figures["verdict"] |= {"balanced_accuracy": accuracy, "images": sum(verdict["counts"])}
    if result["command"] == "search":
        figures["rewards"] = [x["reward"] and round(x["reward"], 4) for x in result.history]
        figures["rescored"] = [line["rescored"] for line in result["finalists"]]
        figures["policy"] = result.controller_policy.to_dict()
    if result["command"] == "evolve":
        figures["best_fitness"] = [round(line["best"], 4) for line in result.history]
        figures["guide"] = result.guide.to_dict()
        figures["pair_lives"] = pair_lives(result.history)
    return figures


def record(name: str, *arguments: str) -> None:
    command = [*arguments, "--out", f"runs/{name}"]
    if failed := cli.main(command):
        sys.exit(failed)
    result = Result(Path("runs") / name)
    device = "cpu" if result["device"].startswith("CPU") else "cuda"
    write(name, ["augkit", *command], device, figures_of(result))


if __name__ == "__main__":
    record(*sys.argv[1:])
