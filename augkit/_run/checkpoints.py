"""What survives a kill: finished pieces of work, and the middle of a long training."""

import io
import pickle
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from torch import nn

from augkit._util.files import replacing

CHECKPOINT_SECONDS = 20.0
# Colab mounts Google Drive here. A replaced file stays in its Trash, and still counts against it.
DRIVES, DRIVE_SECONDS = (Path("/content/drive"), Path("/content/gdrive")), 600.0


def on_drive(path: Path) -> bool:
    return any(path.resolve().is_relative_to(drive) for drive in DRIVES)


def save_state(path: Path, state: Any) -> None:
    buffer = io.BytesIO()  # through Python's own writing, a full disk is a plain OSError
    torch.save(state, buffer)
    if on_drive(path):
        path.write_bytes(buffer.getvalue())
        return
    with replacing(path) as partial:
        partial.write_bytes(buffer.getvalue())


def load_state(path: Path | None, redo: bool = True) -> Any:
    """What `save_state` stored, or None where that work has to be done (again)."""
    if not (path and path.exists()):
        return None
    stored = io.BytesIO(path.read_bytes())
    try:
        return torch.load(stored, map_location="cpu", weights_only=True)
    except (RuntimeError, EOFError, ValueError, pickle.UnpicklingError):
        if redo:
            warnings.warn(f"{path} is damaged, so its work is done again", stacklevel=2)
        return None


def finished(path: Path | None, result: Any) -> None:
    """Keep what a piece of work led to, in place of any checkpoint of it."""
    if path:
        save_state(path, result)
        path.with_stem(f"{path.stem}-running").unlink(missing_ok=True)


def remembered[T](path: Path | None, compute: Callable[[], T]) -> T:
    """Compute something once for each run folder."""
    if (value := load_state(path)) is None:
        finished(path, value := compute())
    return value


class Checkpoint:
    """Saves one training now and then. Without a path it does nothing."""

    def __init__(self, path: Path | None, model: nn.Module) -> None:
        self.path, self.model, self.saved = path, model, time.monotonic()
        self.seconds = DRIVE_SECONDS if path and on_drive(path) else CHECKPOINT_SECONDS

    def resume(self, optimizer: torch.optim.Optimizer, scaler: torch.GradScaler) -> int:
        """Load the last save, if there is one, and return its step."""
        self.parts: dict[str, Any] = {"model": self.model, "optimizer": optimizer, "scaler": scaler}
        state = load_state(self.path) or {"step": 0}
        for name, part in self.parts.items():
            if state.get(name):  # a device without float16 has left no scaler
                part.load_state_dict(state[name])
        return state["step"]

    def save_if_due(self, step: int) -> None:
        if self.path and time.monotonic() - self.saved > self.seconds:
            state = {name: part.state_dict() for name, part in self.parts.items()}
            save_state(self.path, state | {"step": step})
            self.saved = time.monotonic()
