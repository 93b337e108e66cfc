"""A zip, unpacked once into the cache."""

import os
import shutil
import tempfile
import zipfile
import zlib
from pathlib import Path, PureWindowsPath

from augkit._data.cache import cache_folder
from augkit._data.listing import text
from augkit._data.pixels import TooLarge
from augkit._util.keys import key_of

MAX_MEMBERS = 2_000_000


def check_unpacked_size(path: Path, memory_gb: float) -> None:
    """zipfile never reads past the size that a member declares, so the sum can be trusted."""
    with zipfile.ZipFile(path) as archive:
        members = archive.infolist()
    if (needed := sum(member.file_size for member in members) / 1e9) > memory_gb:
        raise TooLarge(
            f"{path} unpacks to {needed:.3g} GB, past the limit of {memory_gb:g} GB: "
            f"set memory_gb={needed * 1.01:.3g}"
        )
    if len(members) > MAX_MEMBERS:
        raise TooLarge(f"{path} holds more than {MAX_MEMBERS:,} files: unpack it yourself")


def unpacked(path: Path, memory_gb: float) -> Path:
    stat, home = path.stat(), cache_folder() / key_of(str(path))
    folder = home / key_of(stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)
    try:
        check_unpacked_size(path, memory_gb)
        if not folder.exists():
            shutil.rmtree(home, ignore_errors=True)  # what an earlier version of the zip held
            unpack(path, folder)
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise ValueError(f"{path} cannot be unpacked: {error}") from None
    return folder


def unpack(path: Path, folder: Path) -> None:
    folder.parent.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(path) as archive, tempfile.TemporaryDirectory(dir=folder.parent) as work:
        for member in archive.infolist():
            # macOS writes UTF-8 names without the flag that says so, and Windows may write \.
            raw = member.filename.encode("utf-8" if member.flag_bits & 0x800 else "cp437")
            member.filename = text(raw.replace(b"\\", b"/")).replace("\\", "%")
            if (inner := PureWindowsPath(member.filename)).anchor or ".." in inner.parts:
                raise ValueError(f"{path} holds a path that leads out of it: {member.filename!r}")
        (whole := Path(work, "whole")).mkdir()
        archive.extractall(whole, archive.infolist())
        os.replace(whole, folder)
