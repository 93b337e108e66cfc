"""One notebook's run: its settings, its data, its stages and its result.json."""

import math
import threading
import time
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from tqdm import tqdm

from augkit._data import Dataset, load_dataset
from augkit._data.drawn import DRAWN, drawn_signs
from augkit._kernels.transform import Augment
from augkit._run.checkpoints import DRIVES, remembered
from augkit._run.devices import hardware
from augkit._run.experiments import answers, run_trials
from augkit._run.flip import settled
from augkit._run.methods import Method
from augkit._run.policy_search import scorer, space_of
from augkit._run.preparing import prepare
from augkit._run.results import versions
from augkit._run.trainer import Trainer
from augkit._util.files import bundled, read_json, write_json
from augkit._util.keys import code_key, key_of
from augkit._util.tables import Table
from augkit.course.claims import record
from augkit.course.contest import Contest, contest_chart
from augkit.course.parameters import Parameters
from augkit.searching import Score, failures_last, finite_or_last
from augkit.seeding import generator_for
from augkit.show.style import Picture, plain
from augkit.show.widgets import live

TWIN = "RECORDED on real photos of signs"
SPLITS = {"search_val": "validation", "verdict_val": "validation", "test": "test"}
DRIVE = DRIVES[0]


class Lesson:
    """`Lesson("05", globals())` reads the notebook's parameters and loads its data."""

    def __init__(self, number: str, notebook: Mapping[str, Any]) -> None:
        self.started, self.number = time.monotonic(), number
        tqdm.set_lock(threading.RLock())  # its own is a semaphore, which an ending kernel leaks
        self.given = given = Parameters.of(notebook)
        self.out = on_drive(given.out) if given.drive else given.out.expanduser()
        self.folder, self.stages = self.out / number, self.out / "stages"
        self.folder.mkdir(parents=True, exist_ok=True)
        self.unsettled = prepare(given.data, **given.settings)
        self.data, self.settings = self.unsettled.data, self.unsettled.settings
        self.device, self.hardware = self.unsettled.device, hardware(self.unsettled.device)
        self.seeds = range(self.settings.seed, self.settings.seed + self.settings.seeds)
        self.smoke = self.settings.preset == "smoke"
        self.borrowed: dict[str, str] = {}  # a sentence for each recorded run that stands in
        self.reused: set[str] = set()
        self.contests: dict[str, dict[str, Any]] = {}
        self.twin = record("course-twin").get("notebooks", {}).get(number, {})
        torch.manual_seed(self.settings.seed)
        print(f"Preset {self.settings.preset}, seed {self.settings.seed}, {self.hardware}")
        print(self.data.summary())
        if unused := given.unused_by(number):
            print(f"These overrides have NO EFFECT in this notebook: {', '.join(unused)}")

    @cached_property
    def flip(self) -> bool:
        """Settled once for all notebooks that share the data and settings."""
        state = self.stage_folder("flip", self.unsettled)
        return settled(replace(self.unsettled, state=state))[1]["flip"]

    def redrawn(self, name: str, hidden: float) -> Dataset:
        arrays = drawn_signs(light=0, tilt=0, blur=0, hidden=hidden)
        return replace(load_dataset(arrays, **self.settings.for_loading()), name=f"{DRAWN}, {name}")

    @cached_property
    def easy(self) -> Dataset:
        """Drawn signs whose held-out images are like the training images. Other data stays."""
        return self.redrawn("easy", 0) if self.data.name == DRAWN else self.data

    @cached_property
    def hidden(self) -> Dataset:
        """The same training images, but something stands in front of each held-out one."""
        if self.data.name == DRAWN:
            return self.redrawn("hidden", 1)
        box, generator = Augment(cutout=0.4, fill=64), generator_for("hidden")
        val, test = (
            replace(split, images=box(split.images, generator=generator))
            for split in (self.data.val, self.data.test)
        )
        return replace(self.data, val=val, test=test, name=f"{self.data.name}, hidden")

    def options(self, **limits: int) -> dict[str, Any]:
        """The settings, for a command. A limit caps the preset's value, never an override."""
        caps = {
            name: min(limit, getattr(self.settings, name) or math.inf)
            for name, limit in self.given.not_overridden(limits).items()
        }
        return self.settings.overrides() | {"flip": self.flip} | caps

    def child(self, data: Dataset | None = None, all_images: bool = False) -> Trainer:
        """The trainer of the search's small model. What it trains by name is kept on disk."""
        child = prepare(data or self.data, **self.options()).for_child(all_images)
        return replace(child, state=self.stage_folder("child", child))

    def scorer(self, child: Trainer) -> Score:
        """The search's reward. Each round's scores are kept on disk, and a failure ranks last."""
        score = scorer(child, space_of(child.settings, child.fill))

        def kept(policies: list, number: int) -> list[float]:
            path = child.path(f"scores-{key_of(child.settings, policies, number)}")
            found = remembered(path, lambda: list(map(finite_or_last, score(policies, number))))
            return failures_last(found)

        return kept

    def contest(self, methods: Mapping[str, Method], split: str, data: Any = None) -> Contest:
        """Train the final model by each method, with each seed. Notebooks share these trainings."""
        trainer = prepare(data or self.data, **self.options())
        trainer = replace(trainer, state=self.stage_folder("trials", trainer))
        labels, conditions = getattr(trainer.data, split).labels, self.conditions(trainer, split)
        with live(lambda so_far: contest_chart({"So far": so_far.accuracy}), 3) as watch:
            for seeds in range(1, len(self.seeds) + 1):
                trials = run_trials(trainer.changed(seeds=seeds), methods, tuple(SPLITS))
                watch(contest := Contest(answers(trials, split), labels, conditions))
        return contest

    def stage_folder(self, name: str, *inputs: Any) -> Path:
        folder = self.stages / f"{name}-{key_of(code_key(), inputs, careful=True)}"
        folder.mkdir(parents=True, exist_ok=True)
        return folder

    def stage[T](self, experiment: Callable[..., T], *arguments: Any) -> T:
        """`experiment(*arguments)`, or its stored result if neither it nor its inputs changed."""
        path = self.stage_folder(experiment.__name__, experiment, arguments) / "result.pt"
        if path.exists() and experiment.__name__ not in self.reused:
            self.reused.add(experiment.__name__)
            print(f"Reusing finished runs of {experiment.__name__}()")
        return remembered(path, lambda: experiment(*arguments))

    def earlier(self, number: str) -> Path:
        """The folder of an earlier notebook's run on this data, and else of the recorded one."""
        folder = self.out / number
        result = read_json(folder / "result.json") if (folder / "result.json").exists() else {}
        if result.get("fingerprint") == self.data.fingerprint:
            print(f"Using your run of notebook {number} ({origin(result)}).")
            self.borrowed.pop(number, None)
            return folder
        folder = bundled("data") / "recorded" / number
        made = origin(read_json(folder / "result.json"))
        self.borrowed[number] = f"A RECORDED run stands in for notebook {number} ({made})."
        print(self.borrowed[number])
        return folder

    def conditions(self, trainer: Trainer, split: str) -> str:
        """What stands behind an accuracy on one split of the trainer's data."""
        data, seeds = trainer.data, len(self.seeds)
        return (
            f"{data.name}; model {trainer.settings.model}, {trainer.steps:,} steps on "
            f"{len(data.train):,} images, scored on {len(getattr(data, split)):,} "
            f"{SPLITS[split]} images; {seeds} seed{'s' * (seeds > 1)}; {self.hardware}"
        )

    def show(self, name: str, contest: Contest) -> Picture:
        """A contest's accuracies, beside those of the same experiment on real photos."""
        self.contests[name] = {"accuracy": contest.accuracy, "conditions": contest.conditions}
        panels = {plain(f"This run, on {contest.conditions.split(';')[0]}"): contest.accuracy}
        print(f"This run: {contest.conditions}")
        twin = self.twin.get("contests", {}).get(name)
        if twin and list(twin["accuracy"]) == list(contest.accuracy):
            panels[TWIN] = twin["accuracy"]
            print(f"Recorded: {twin['conditions']}")
        return contest_chart(panels)

    def conclude(self, found: Mapping[str, str] | None = None, **numbers: Any) -> Table | None:
        """Write result.json, and show each question with its answer here and on real photos."""
        found, twin = dict(found or {}), self.twin.get("answers", {})
        findings = [f"{question}: {answer}" for question, answer in found.items()]
        findings += [f"Conditions: {one['conditions']}" for one in self.contests.values()]
        result = {
            "format": 1,
            "notebook": self.number,
            "findings": [*findings, *self.borrowed.values()],
            "answers": found,
            "contests": self.contests,
            **numbers,
            "data": self.data.name,
            "fingerprint": self.data.fingerprint,
            "settings": self.settings.model_dump(mode="json"),
            "versions": versions(),
            "device": self.hardware,
            "wall_time": round(time.monotonic() - self.started, 1),
        }
        write_json(self.folder / "result.json", result)
        print(f"Saved as {self.number}/result.json under `out`.")
        usual = (self.data.name, self.settings.preset, self.given.overrides) == (DRAWN, "quick", {})
        if found and not usual:
            print("The text describes the default data and settings. For yours, go by this table.")
        rows = [[q, answer, *[twin.get(q, "")] * bool(twin)] for q, answer in found.items()]
        return Table(["", "This run", *[TWIN] * bool(twin)], rows) if rows else None


def origin(result: Mapping[str, Any]) -> str:
    return "{data}, preset {settings[preset]}, seed {settings[seed]}".format_map(result)


def on_drive(out: Path) -> Path:
    """Colab's disk vanishes with the session, and Google Drive does not."""
    try:
        from google.colab import drive
    except ImportError:
        raise ValueError("drive=True works only on Colab; elsewhere set `out`") from None
    drive.mount(str(DRIVE))
    return DRIVE / "MyDrive" / out
