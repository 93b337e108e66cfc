"""A run's folder: who may write to it, and whether what it holds is the run that is asked for."""

import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from augkit._run import presets
from augkit._run.settings import Settings
from augkit._util.files import read_json, write_json

OURS = ["result.json", "policy.json", "found-policy.json", "controller-policy.json", "guide.json"]
OURS += ["history.jsonl", "report.html", "model.pt", "timm", "state", "rival-policy.json"]
LEFT_AS = "own code, as the run left it"


@contextmanager
def locked(out: Path) -> Iterator[None]:
    """Hold `out` alone. The system frees the lock however this process ends."""
    out.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(out / ".lock").acquire(timeout=0)
    except Timeout:
        raise ValueError(f"another run is writing to {out}; wait, or choose another") from None
    with lock:
        yield


def claim(out: Path, identity: dict[str, Any], settings: Settings) -> None:
    """Mark `out` as this run's, or refuse a folder that holds another, naming what differs."""
    if not (out / "run.json").exists():
        if found := [name for name in OURS if (out / name).exists()]:
            raise ValueError(f"{out} already holds {', '.join(found)}; choose another folder")
        write_json(out / "run.json", identity)
    stored = read_json(out / "run.json")
    if not isinstance(stored, dict) or not isinstance(stored.get(LEFT_AS, {}), dict):
        raise ValueError(f"{out / 'run.json'} does not describe a run; choose another folder")
    known = [stored, stored | stored.get(LEFT_AS, {})]
    if (out / "result.json").exists():  # finished, so the code that made it no longer matters
        known = [one | {"package code": identity["package code"]} for one in known]
        known.append(from_first_release(known[0], identity, settings))
    if not any(identity.items() <= one.items() for one in known):
        listed = "; ".join(
            f"{key} was {known[-1].get(key)!r}, now {value!r}"
            for key, value in identity.items()
            if known[-1].get(key) != value
        )
        raise ValueError(f"{out} holds another run ({listed}); choose another folder")
    (out / "state").mkdir(exist_ok=True)
    for half_written in (out / "state").glob(".*.pt"):
        half_written.unlink()


def from_first_release(stored: dict, identity: dict, settings: Settings) -> dict[str, Any]:
    """A run of 0.1, with today's value wherever the same call then meant the stored one."""
    if "race" in stored:
        return stored
    then = presets.in_first_release(settings.model_dump(exclude_unset=True))
    meant = identity | Settings.of(**then).model_dump(mode="json")
    usual = {"epochs": presets.usual_epochs(meant["preset"], meant["model"], meant["pretrained"])}
    usual |= {"child_epochs": 120, "max_steps": 5000, "child_max_steps": 5000}
    meant |= {key: usual[key] for key in usual if not meant[key] and key not in then}
    new = identity.keys() - stored.keys() - then.keys()  # settings that 0.1 did not have
    same = new | {key for key in identity.keys() & stored.keys() if stored[key] == meant[key]}
    return stored | {key: identity[key] for key in same}


@contextmanager
def claimed(
    out: Path, identity: dict[str, Any], settings: Settings, own_code: Callable[[], dict]
) -> Iterator[None]:
    """`out`, locked and marked. Input that is refused before any work leaves it free again."""
    with locked(out):
        claim(out, identity, settings)
        at_work = not (out / "result.json").exists()
        try:
            yield
        except (ValueError, MemoryError):
            if at_work and not {path.name for path in (out / "state").iterdir()} - {"flip.pt"}:
                shutil.rmtree(out / "state")
                (out / "run.json").unlink()
                at_work = False
            raise
        finally:  # a reward that keeps a log is another after the run, and is still this run's
            if at_work and not (left := own_code()).items() <= identity.items():
                write_json(out / "run.json", read_json(out / "run.json") | {LEFT_AS: left})
