"""Decoded datasets on disk: one file for each source and settings, replaced when the source is."""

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

from augkit._data.dataset import Dataset, Split
from augkit._data.listing import Listing
from augkit._data.splitting import SPLITS
from augkit._util.files import replacing
from augkit._util.keys import code_key, key_of


def cache_folder() -> Path:
    return Path(os.environ.get("AUGKIT_CACHE") or platformdirs.user_cache_dir("augkit")).absolute()


def cached(listing: Listing, key: object, build: Callable[[], Dataset]) -> Dataset:
    path = cache_folder() / f"{key_of(ascii(key))}.npz"
    stamp = stamp_of(listing)
    with suppress(Exception):  # absent, stale or damaged in any way: decoding again mends it
        return read(path, stamp)
    data = build()
    with suppress(OSError):
        write(path, stamp, data)
    return data


def stamp_of(listing: Listing) -> str:
    """Changes with any file, label, group or split, and with the code that decodes them."""
    files = [(item, os.stat(item)) for item in listing.items if isinstance(item, str)]
    # ctime also catches an edit that puts the old mtime back.
    stats = ascii([(name, x.st_size, x.st_mtime_ns, x.st_ctime_ns) for name, x in files])
    held = [item for item in listing.items if not isinstance(item, str)]
    about = ascii([PIL.__version__, listing.class_names, listing.groups, listing.notes])
    return key_of(code_key("_data"), about, stats, held, listing.labels, listing.splits)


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
