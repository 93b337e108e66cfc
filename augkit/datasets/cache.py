"""Decoded datasets on disk: one file for each source and settings, replaced when the source is."""

import hashlib
import json
import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import PIL
import platformdirs
import torch

from augkit.datasets.dataset import Dataset, Split
from augkit.datasets.listing import Listing
from augkit.datasets.splitting import SPLITS
from augkit.files import replacing


def cached(listing: Listing, key: object, build: Callable[[], Dataset]) -> Dataset:
    folder = Path(os.environ.get("AUGKIT_CACHE") or platformdirs.user_cache_dir("augkit"))
    path = folder / f"{hashlib.sha256(ascii(key).encode()).hexdigest()[:32]}.npz"
    stamp = stamp_of(listing)
    with suppress(Exception):  # absent, stale or damaged in any way: decoding again mends it
        return read(path, stamp)
    data = build()
    with suppress(OSError):
        write(path, stamp, data)
    return data


def stamp_of(listing: Listing) -> str:
    """Changes with any file, label, group or split, and with the code that decodes them."""
    about = PIL.__version__, listing.class_names, listing.groups, listing.notes
    digest = hashlib.sha256(ascii(about).encode())
    digest.update(listing.labels.tobytes() + listing.splits.tobytes())
    for module in sorted(Path(__file__).parent.glob("*.py")):
        digest.update(module.read_bytes())
    for item in listing.items:
        if isinstance(item, str):
            stat = os.stat(item)  # ctime also catches an edit that puts the old mtime back
            digest.update(ascii((item, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)).encode())
        else:
            digest.update(item.tobytes())
    return digest.hexdigest()


def write(path: Path, stamp: str, data: Dataset) -> None:
    about = {key: value for key, value in vars(data).items() if key not in SPLITS}
    arrays: dict[str, Any] = {
        f"{name}.{field}": tensor.numpy()
        for name, split in data.splits.items()
        for field, tensor in vars(split).items()
        if tensor is not None
    }
    arrays[stamp] = json.dumps(about)  # so a stale file fails at the first look-up
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as partial:
        np.savez(partial, **arrays)


def read(path: Path, stamp: str) -> Dataset:
    with path.open("rb") as handle, np.load(handle) as file:  # zip checksums catch damage
        about = json.loads(file[stamp].item())
        for name in SPLITS:
            keys = [key for key in file if key.startswith(f"{name}.")]
            about[name] = Split(**{key.split(".")[1]: torch.from_numpy(file[key]) for key in keys})
    return Dataset(**about)
