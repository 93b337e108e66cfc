"""What every command does around its own work: settings, data, the folder, result.json."""

import hashlib
import json
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from types import CodeType
from typing import Any

import torch

from augkit.datasets import load_dataset
from augkit.files import write_json
from augkit.models import OUR_MODELS, timm_config
from augkit.results import Result, hardware, versions
from augkit.runs import claim, code_hash, locked
from augkit.settings import Settings
from augkit.training import Trainer
from augkit.training.cluster import connected

DATA_SETTINGS = {"size", "split_seed", "max_train", "max_held_out", "memory_gb"}
# These say where a run works and not what it is, so a run may resume with others.
PLACE_SETTINGS = {"device", "workers", "ray_address", "memory_gb"}


def prepare(data: Any, **overrides: Any) -> Trainer:
    """Load the data as the settings say. `model` may also be a factory: classes -> nn.Module."""
    factory = overrides.pop("model") if callable(overrides.get("model")) else None
    if factory:
        overrides["model"] = getattr(factory, "__qualname__", type(factory).__name__)
    settings = Settings.of(**overrides)
    for name in {settings.child} | (set() if factory else {settings.model}):
        if name not in OUR_MODELS:
            config = timm_config(name)
            if settings.pretrained and name == settings.model and not settings.size:
                settings = settings.replace(size=config["input_size"][-1])
    if settings.pretrained and settings.model in OUR_MODELS:
        raise ValueError(f"model {settings.model!r} has no pretrained weights; name a timm model")
    loaded = load_dataset(data, **settings.model_dump(include=DATA_SETTINGS))
    trainer = Trainer(loaded, settings, factory=factory)
    trainer.device  # noqa: B018  (a device that is not here is refused now)
    return trainer


def signature(own: Any) -> str | None:
    """Tells a user's function or object from another: its name, its code and its plain values."""
    if own is None:
        return None
    function = getattr(own, "func", own)  # a functools.partial wraps one
    code = getattr(function, "__code__", None)
    values = [cell.cell_contents for cell in getattr(function, "__closure__", None) or ()]
    values += [*(getattr(function, "__defaults__", None) or ())]
    if function is not own:
        values += [*own.args, *own.keywords.values()]
    plain = [value for value in values if isinstance(value, str | int | float)]
    digest = digest_of(repr((code and body(code), plain)))
    return f"{getattr(function, '__qualname__', type(function).__name__)}-{digest}"


def body(code: CodeType) -> tuple:
    """What a function does, wherever its lines stand. Sets differ in order between processes."""
    literals = [sorted(map(repr, c)) if isinstance(c, frozenset) else c for c in code.co_consts]
    return (
        code.co_code,
        code.co_names,
        [body(c) if isinstance(c, CodeType) else c for c in literals],
    )


def carry_out(
    command: str,
    trainer: Trainer,
    out: str | Path,
    subfolder: bool,
    inputs: dict[str, Any],
    work: Callable[[Trainer, Path], dict[str, Any]],
) -> Result:
    """Do `work` in `out`, or carry on with it, or reuse it. result.json comes last."""
    settings, data = trainer.settings, trainer.data
    identity = {
        "command": command,
        "data": data.fingerprint,
        "package code": code_hash(),
        "model factory": signature(trainer.factory),
        **inputs,
        **settings.model_dump(mode="json", exclude=PLACE_SETTINGS),
    }
    out = Path(out).expanduser()
    if subfolder:
        out /= f"{command}-{digest_of(identity)}"
    with locked(out):
        claim(out, identity)
        if (out / "result.json").exists():
            print(f"Reusing the finished run in {out.name if subfolder else out}")
            return Result(out)
        print(data.summary(), flush=True)
        start, trainer = time.monotonic(), replace(trainer, state=out / "state")
        try:
            print(f"flip: {'on' if trainer.flip['flip'] else 'off'} ({trainer.flip['reason']})")
            with connected(settings):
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
            "flip": trainer.flip,
            "settings": settings.model_dump(mode="json"),
            "versions": versions(),
            "device": hardware(trainer.device),
            "wall_time": round(time.monotonic() - start, 1),
        }
        write_json(out / "result.json", summary)
    return Result(out)


def digest_of(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:10]
