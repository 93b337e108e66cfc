"""What every command does around its own work: settings, data, the folder, result.json."""

import time
import warnings
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from torch import nn

from augkit._data import Dataset, load_dataset
from augkit._run.auto import chosen
from augkit._run.cluster import connected
from augkit._run.devices import hardware
from augkit._run.flip import settled
from augkit._run.folders import claimed
from augkit._run.models import timm_config
from augkit._run.results import Result, versions
from augkit._run.settings import PLACE_SETTINGS, Settings
from augkit._run.trainer import Trainer
from augkit._run.wording import model_text
from augkit._util.files import write_json
from augkit._util.keys import code_key, key_of
from augkit.evaluation import predict
from augkit.nets import NETS


def name_of(own: Any) -> str:
    return getattr(own, "__qualname__", type(own).__name__)


def prepare(data: Any, **overrides: Any) -> Trainer:
    """Load the data as the settings say. `model` may also be a factory: classes -> nn.Module."""
    factory = overrides.pop("model") if callable(overrides.get("model")) else None
    if isinstance(factory, nn.Module):
        raise TypeError("each seed needs a new network, so pass a function: classes -> nn.Module")
    if factory:
        overrides["model"] = name_of(factory)
    settings = Settings.of(**overrides)
    if factory and settings.pretrained:
        raise ValueError(
            "`pretrained` is for timm names. To fine-tune a network of your own, leave it out and "
            "set a gentle recipe, such as optimizer='adamw', lr=1e-4, epochs=10"
        )
    for name in {settings.child} | (set() if factory else {settings.model} - {"auto"}):
        if name not in NETS:
            config = timm_config(name)
            if settings.pretrained and name == settings.model and not settings.size:
                settings = settings.replace(size=config["input_size"][-1])
    if settings.pretrained and settings.model in ("auto", *NETS):
        raise ValueError(f"model {settings.model!r} has no pretrained weights; name a timm model")
    if settings.learns != "auto" and not (settings.pretrained or settings.model == "auto"):
        raise ValueError("`learns` is for a pretrained model")
    loaded, auto = load_dataset(data, **settings.for_loading()), settings.model == "auto"
    settings = settings.replace(model="fast") if auto else settings
    if loaded.photos and settings.ops == ("auto",):
        settings = settings.replace(ops="torchvision,photo")
    trainer = Trainer(loaded, settings, factory, None, data, auto and loaded.photos)
    trainer.device  # noqa: B018  (a device that is not here is refused now)
    if factory:
        check_factory(trainer)
    return trainer


def check_factory(trainer: Trainer) -> None:
    """Try the user's network on two images, so that a misfit is named before any training."""
    example, classes = trainer.data.train.images[:2], trainer.data.num_classes
    try:
        shape = tuple(predict(trainer.model(), example).shape)
    except (RuntimeError, TypeError, AttributeError) as error:
        shown = tuple(example.shape)
        raise ValueError(f"the model gave no logits for images shaped {shown}: {error}") from error
    if shape != (2, classes):
        raise ValueError(f"for 2 images of {classes} classes the model gave logits shaped {shape}")


def carry_out(
    command: str,
    trainer: Trainer,
    out: str | Path,
    subfolder: bool,
    inputs: dict[str, Any],
    own: dict[str, Any],
    work: Callable[[Trainer, Path], dict[str, Any]],
    mixing: bool = False,
) -> Result:
    """Do `work` in `out`, or carry on with it, or reuse it. result.json comes last.

    `own` holds the user's own functions and objects, by what each is for.
    """
    settings, data = trainer.settings, trainer.data
    if settings.minutes and command != "search":
        warnings.warn(f"`minutes` limits a policy search, and not `{command}`", stacklevel=3)
    own = {"model factory": trainer.factory, **own}

    def own_code() -> dict[str, str | None]:
        return {role: None if x is None else f"{name_of(x)}-{key_of(x)}" for role, x in own.items()}

    identity = {
        "command": command,
        "data": data.fingerprint,
        "package code": code_key(),
        **own_code(),
        **inputs,
        **settings.model_dump(mode="json", exclude=PLACE_SETTINGS),
        **({"model": "auto"} if trainer.open_to_pretrained else {}),
    }
    out = Path(out).expanduser()
    if subfolder:
        out /= f"{command}-{key_of(identity, own, careful=True)}"
    with claimed(out, identity, settings, own_code):
        if (out / "result.json").exists():
            model = Result(out)["settings"]["model"]
            print(f"Reusing the finished run in {out.name if subfolder else out} (model {model})")
            return reported(Result(out), data)
        print(data.summary(), flush=True)
        if any((out / "state").iterdir()):
            print("Resuming from the work that is saved in this folder")
        start, trainer = time.monotonic(), replace(trainer, state=out / "state")
        try:
            with connected(settings):
                trainer, why = chosen(trainer)
                trainer = trainer.for_mixing() if mixing else trainer
                used = trainer.settings
                print(f"model: {model_text(used.model_dump(), why)}", flush=True)
                trainer, flip = settled(trainer)
                print(f"flip: {'on' if flip['flip'] else 'off'} ({flip['reason']})")
                print(f"each training: {trainer.steps:,} steps of {trainer.batch_size} images")
                found = work(trainer, out)
        except torch.OutOfMemoryError as error:
            raise MemoryError(
                "the GPU ran out of memory. Finished work is saved: free some and run this again, "
                "or lower batch_size or size in a new folder"
            ) from error
        summary = {
            "format": 1,
            "command": command,
            **found,
            "data": data.name,
            "fingerprint": data.fingerprint,
            "class_names": list(data.class_names),
            "images": {name: len(split) for name, split in data.splits.items()},
            "seeds": list(range(settings.seed, settings.seed + settings.seeds)),
            "steps": trainer.steps,
            "flip": flip,
            "why_this_model": why,
            "settings": used.model_dump(mode="json"),
            "versions": versions(),
            "device": hardware(trainer.device),
            "wall_time": round(time.monotonic() - start, 1),
        }
        write_json(out / "result.json", summary)
    return reported(Result(out), trainer.data)


def reported(result: Result, data: Dataset) -> Result:
    has_report = result["command"] in ("search", "evolve") or "delivered" in result.summary
    if has_report and not (result.out / "report.html").exists():
        from augkit.show.report import write_run_report  # matplotlib is slow to load

        write_run_report(result, data)
    return result
