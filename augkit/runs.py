"""A run's folder: who may write to it, and what survives a kill."""

import hashlib
import io
import pickle
import shutil
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import torch
from filelock import FileLock, Timeout

from augkit.files import PACKAGE, read_json, replacing, write_json

T = TypeVar("T")


@cache
def code_hash() -> str:
    """Changes with any code that can change a result."""
    sources = sorted(PACKAGE.rglob("*.py"), key=Path.as_posix)
    computing = [path for path in sources if path.parent.name not in ("show", "course", "data")]
    text = "".join(path.read_text(encoding="utf-8") for path in computing)
    return hashlib.sha256(text.encode()).hexdigest()[:12]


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


def claim(out: Path, identity: dict[str, Any]) -> None:
    """Mark `out` as this run's, or refuse a folder that holds another, naming what differs."""
    if not (out / "run.json").exists():
        ours = [
            "result.json",
            "policy.json",
            "guide.json",
            "history.jsonl",
            "report.html",
            "model.pt",
        ]
        if found := [name for name in [*ours, "state"] if (out / name).exists()]:
            raise ValueError(f"{out} already holds {', '.join(found)}; choose another folder")
        write_json(out / "run.json", identity)
    stored = read_json(out / "run.json")
    differences = [
        f"{key} was {stored.get(key)!r}, now {value!r}"
        for key, value in identity.items()
        if stored.get(key) != value
    ]
    if differences:
        listed = "; ".join(differences)
        raise ValueError(f"{out} holds another run ({listed}); choose another folder")
    (out / "state").mkdir(exist_ok=True)
    for half_written in (out / "state").glob(".*.pt"):
        half_written.unlink()


@contextmanager
def claimed(out: Path, identity: dict[str, Any]) -> Iterator[None]:
    """`out`, locked and marked. Input that is refused before any work leaves it free again."""
    with locked(out):
        claim(out, identity)
        try:
            yield
        except (ValueError, MemoryError):
            done = {path.name for path in (out / "state").iterdir()} - {"flip.pt"}
            if not done and not (out / "result.json").exists():
                shutil.rmtree(out / "state")
                (out / "run.json").unlink()
            raise


def save_state(path: Path, state: Any) -> None:
    buffer = io.BytesIO()  # through Python's own writing, a full disk is a plain OSError
    torch.save(state, buffer)
    with replacing(path) as partial:
        partial.write_bytes(buffer.getbuffer())


def load_state(path: Path) -> Any:
    """What `save_state` stored, or None where that work has to be done (again)."""
    if not path.exists():
        return None
    stored = io.BytesIO(path.read_bytes())
    try:
        return torch.load(stored, map_location="cpu", weights_only=True)
    except (RuntimeError, EOFError, ValueError, pickle.UnpicklingError):
        warnings.warn(f"{path} is damaged, so its work is done again", stacklevel=2)
        return None


def remembered(path: Path | None, compute: Callable[[], T]) -> T:
    """Compute something once for each run folder."""
    if path is None:
        return compute()
    if (value := load_state(path)) is None:
        save_state(path, value := compute())
    return value
