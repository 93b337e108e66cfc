"""One notebook's run: its settings, its data, its stages and its result.json."""

import math
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

import torch

from augkit._run.checkpoints import DRIVES, remembered
from augkit._run.devices import hardware
from augkit._run.flip import settled
from augkit._run.preparing import prepare
from augkit._run.results import versions
from augkit._run.settings import Settings
from augkit._run.trainer import Trainer
from augkit._util.files import bundled, read_json, write_json
from augkit._util.keys import code_key, key_of
from augkit.course.parameters import Parameters

T = TypeVar("T")
DRIVE = DRIVES[0]


class Lesson:
    """`Lesson("05", globals())` reads the notebook's parameters and loads its data."""

    def __init__(self, number: str, notebook: Mapping[str, Any]) -> None:
        self.started, given = time.monotonic(), Parameters.of(notebook)
        self.number, self.overrides, self.asked = number, given.overrides, given.settings
        self.out = on_drive(given.out) if given.drive else given.out.expanduser()
        self.folder, self.stages = self.out / number, self.out / "stages"
        self.folder.mkdir(parents=True, exist_ok=True)
        self.unsettled = prepare(given.data, **given.settings)
        self.data, self.settings = self.unsettled.data, self.unsettled.settings
        self.device, self.hardware = self.unsettled.device, hardware(self.unsettled.device)
        self.borrowed: dict[str, str] = {}  # a sentence for each recorded run that stands in
        self.smoke = self.settings.preset == "smoke"
        torch.manual_seed(self.settings.seed)
        print(f"Preset {self.settings.preset}, seed {self.settings.seed}, {self.hardware}")
        print(self.data.summary())

    @cached_property
    def flip(self) -> bool:
        """Settled once for all notebooks that share the data and settings."""
        state = self.stage_folder("flip", self.unsettled)
        return settled(replace(self.unsettled, state=state))[1]["flip"]

    def options(self, from_scratch: bool = False, **limits: int) -> dict[str, Any]:
        """The settings, for a command. A limit caps the preset's value, never an override.

        `from_scratch` is for a small model, which `pretrained` and its recipe must not reach.
        """
        settings = (
            Settings.of(**self.asked | {"pretrained": False}) if from_scratch else self.settings
        )
        capped = limits.keys() - self.overrides.keys()
        capped -= {name.replace("epochs", "max_steps") for name in self.overrides}
        caps = {name: min(limits[name], getattr(settings, name) or math.inf) for name in capped}
        return settings.overrides() | {"flip": self.flip} | caps

    def quick_options(self, **limits: int) -> dict[str, Any]:
        """As `options`, with limits that hold at the `quick` preset alone."""
        return self.options(False, **limits) if self.settings.preset == "quick" else self.options()

    def child(self, all_images: bool = False, **limits: int) -> Trainer:
        """The trainer of the search's small model. What it trains by name is kept on disk."""
        child = prepare(self.data, **self.options(False, **limits)).for_child(all_images)
        return replace(child, state=self.stage_folder("child", child))

    def stage_folder(self, name: str, *inputs: Any) -> Path:
        folder = self.stages / f"{name}-{key_of(code_key(), inputs, careful=True)}"
        folder.mkdir(parents=True, exist_ok=True)
        return folder

    def stage(self, experiment: Callable[..., T], *arguments: Any) -> T:
        """`experiment(*arguments)`, or its stored result if neither it nor its inputs changed."""
        path = self.stage_folder(experiment.__name__, experiment, arguments) / "result.pt"
        if path.exists():
            print(f"Reusing the finished run in {path.parent.name}")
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

    def conditions(self, trainer: Trainer, split: str, seeds: int = 0, images: int = 0) -> str:
        """What stands behind an accuracy on one split of the trainer's data."""
        seeds, images = seeds or trainer.settings.seeds, images or len(getattr(trainer.data, split))
        return (
            f"model {trainer.settings.model}, {trainer.steps:,} steps on "
            f"{len(trainer.data.train):,} training images, scored on {images:,} "
            f"{'test' if split == 'test' else 'validation'} images; "
            + (f"{seeds} seeds, 95 % intervals" if seeds > 1 else "1 seed, so no interval")
            + f"; {self.hardware}"
        )

    def finish(self, findings: Sequence[str] = (), **numbers: Any) -> None:
        """Write result.json. The findings are sentences, and head the course's report."""
        result = {
            "format": 1,
            "notebook": self.number,
            "findings": list(findings),
            **numbers,
            "data": self.data.name,
            "fingerprint": self.data.fingerprint,
            "settings": self.settings.model_dump(mode="json"),
            "versions": versions(),
            "device": self.hardware,
            "wall_time": round(time.monotonic() - self.started, 1),
        }
        write_json(self.folder / "result.json", result)
        print(*findings, f"Saved as {self.number}/result.json under `out`.", sep="\n")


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
