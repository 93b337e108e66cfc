"""The command line. It imports torch only once the options are known to be right."""

import argparse
import shlex
import sys
from collections.abc import Sequence
from typing import Any

import augkit
from augkit._run.settings import RETIRED, Settings

COMMANDS = {
    "search": "search for an AutoAugment policy, and say whether it helped",
    "evolve": "evolve a PatchMix guide, and say whether it helped",
    "train": "train and test a model with a policy and a mix",
    "compare": "train and test several policies and mixes with the same seeds",
    "reproduce": "run the course's notebooks, and write report.html",
}
DATA = "class folders, a CSV, a zip, an .npz, or a name such as signs-drawn or cifar10"
POLICY = "none, cifar10, svhn, imagenet, trivial, rand, a policy.json, or a .py with a `transform`"
PREDICT = {"size": "only for a run that did not note its own"}
PREDICT |= {name: str(Settings.model_fields[name].description) for name in ("device", "precision")}
MIX = "none, mixup, cutmix, patchmix or a guide.json"


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> Any:
        self.exit(2, f"{self.prog}: {message} (see {self.prog} --help)\n")


def add_settings(command: argparse.ArgumentParser) -> None:
    group = command.add_argument_group("settings, with the quick preset's values")
    for name, field in Settings.model_fields.items():
        default = ",".join(field.default) if isinstance(field.default, tuple) else field.default
        text = field.description if default is None else f"{field.description} [{default}]"
        switch: dict[str, Any] = {"nargs": "?", "const": True} if field.annotation is bool else {}
        group.add_argument(f"--{name.replace('_', '-')}", metavar="X", help=text, **switch)
    for name in RETIRED:
        group.add_argument(f"--{name}", help=argparse.SUPPRESS)


def build_parser() -> Parser:
    parser = Parser(prog="augkit", description=augkit.__doc__)
    parser.add_argument("--version", action="version", version=augkit.__version__)
    commands = parser.add_subparsers(dest="command", required=True)
    for name, text in COMMANDS.items():
        command = commands.add_parser(
            name,
            help=text,
            description=text,
            usage=f"augkit {name} {'[--data DATA]' if name == 'reproduce' else 'DATA'} --out DIR",
            argument_default=argparse.SUPPRESS,
            allow_abbrev=False,
        )
        command.prog = f"augkit {name}"
        command.add_argument("--data" if name == "reproduce" else "data", metavar="DATA", help=DATA)
        command.add_argument("--out", required=True, metavar="DIR", help="the folder for this run")
        if name == "train":
            command.add_argument("--policy", help=POLICY)
            command.add_argument("--mix", help=MIX)
        if name == "compare":
            several: dict[str, Any] = {"nargs": "+", "action": "extend"}
            command.add_argument("--policy", help=f"{POLICY}; unset, those six", **several)
            command.add_argument("--mix", help=MIX, **several)
        if name == "reproduce":
            command.add_argument("--only", nargs="+", metavar="NN", help="notebooks, by number")
        add_settings(command)
    predict = commands.add_parser("predict", help="name the class of each image, as a CSV")
    predict.add_argument("run", metavar="RUN", help="the folder of a search, evolve or train")
    predict.add_argument("images", metavar="IMAGES", nargs="+", help="files or folders")
    for name in ("size", "device", "precision"):
        predict.add_argument(
            f"--{name}", metavar="X", default=argparse.SUPPRESS, help=PREDICT[name]
        )
    course = commands.add_parser("course", help="copy the notebooks into a folder for JupyterLab")
    course.add_argument("out", metavar="DIR")
    grade = commands.add_parser("grade", help="run and mark students' exercises, as a CSV")
    grade.add_argument("folder", metavar="DIR", help="notebooks, at any depth and by any name")
    return parser


def shorten(text: str, most: int = 60) -> str:
    lines = text.splitlines()
    return "\n".join(lines[:most] + [f"… and {len(lines) - most} more"] * (len(lines) > most))


def methods_of(policies: list[str], mixes: list[str]) -> dict[str, Any] | None:
    """Each policy and each mix alone, beside neither."""
    methods = {name: augkit.Method(name) for name in ["none", *policies]}
    methods |= {name: augkit.Method(mix=name) for name in mixes}
    return methods if policies or mixes else None


def run(command: str, options: dict[str, Any]) -> int:
    s = Settings.of(**{name: x for name, x in options.items() if name in Settings.model_fields})
    if command == "predict":
        from augkit._run.predicting import write_predictions

        result = augkit.Result(options["run"])
        return min(1, write_predictions(result, options["images"], s.size, s.device, s.precision))
    if command == "grade":
        from augkit.course.grading import grade

        return min(1, grade(options["folder"]))
    if command == "compare":
        options["methods"] = methods_of(options.pop("policy", []), options.pop("mix", []))
    if command == "course":
        print(augkit.copy_course(**options))
    elif command == "reproduce":
        print(f"The report is {augkit.reproduce(**options)}")
    else:
        result = getattr(augkit, command)(**options)
        if command in ("search", "evolve"):
            print(shorten(str(result.found_policy if command == "search" else result.guide)))
        if result.verdict:
            from augkit._run.wording import recall_text

            print(recall_text(result.verdict))
        print(result)
        print(f"The files are in {result.out}")
        if "delivered" in result.summary:
            print(f"To use the model: augkit predict {shlex.quote(str(result.out))} IMAGES")
    return 0


def main(arguments: Sequence[str] | None = None) -> int:
    options = vars(build_parser().parse_args(arguments))
    if hasattr(sys.stdout, "reconfigure"):  # a class name must not crash a narrow Windows console
        sys.stdout.reconfigure(errors="replace")
    try:
        return run(options.pop("command"), options)
    except KeyboardInterrupt:
        print(
            "\naugkit: stopped. Finished work is saved, and the same command resumes.",
            file=sys.stderr,
        )
        return 130
    except BrokenPipeError:  # as after `| head`
        return 141
    except (ValueError, OSError, ImportError, MemoryError) as error:
        print(f"augkit: {error}", file=sys.stderr)
        return 1
