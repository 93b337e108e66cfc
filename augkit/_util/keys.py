"""The one way to tell whether stored work can be reused: a key made from all that went into it."""

import copyreg
import dataclasses
import dis
import hashlib
import os
import re
import sys
import sysconfig
import uuid
from functools import cache
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np
import torch

from augkit._util.files import PACKAGE

OUTSIDE = re.compile(
    r"open|environ|getenv|argv|r?glob|listdir|subprocess|load\w*|(im)?read\w*|\w*from(file|txt)"
)
INSTALLED = tuple(
    f"{x}{os.sep}" for x in (*map(sysconfig.get_path, ("stdlib", "purelib")), PACKAGE)
)


def digest(content: Any) -> str:
    """Of text, or of a block of bytes."""
    block = content.encode(errors="surrogatepass") if isinstance(content, str) else content
    return hashlib.sha256(block).hexdigest()[:10]


@cache
def code_key(folder: str = "") -> str:
    """Changes with any of the package's code in this folder or below it."""
    return key_of([path.read_bytes() for path in sorted((PACKAGE / folder).rglob("*.py"))])


def key_of(*values: Any, careful: bool = False) -> str:
    """Equal only for equal contents, in any process. What cannot be looked into equals nothing.

    With `careful`, nor does a user's function that may read a file or the environment.
    """
    known: dict[int, tuple[Any, str]] = {}

    def key(value: Any) -> str:
        if isinstance(value, str | int | float | complex | None):
            return ascii(value)
        if id(value) not in known:
            known[id(value)] = value, "itself"  # holding the value keeps its id from being reused
            try:
                if careful and reads_outside(value):
                    raise LookupError
                found = leaf(value) or digest(" ".join([str(type(value)), *map(key, parts(value))]))
            except Exception:  # such as an open file, or a lock
                found = uuid.uuid4().hex
            known[id(value)] = value, found
        return known[id(value)][1]

    return key(values)


def leaf(value: Any) -> str | None:
    if isinstance(value, bytes | memoryview):
        return digest(value)
    if isinstance(value, torch.Tensor):
        raw = value.detach().cpu().contiguous().view(-1).view(torch.uint8).numpy()
        return f"{value.dtype}{value.shape}{digest(raw)}"
    if isinstance(value, np.ndarray) and not value.dtype.hasobject:
        return f"{value.dtype}{value.shape}{digest(value.tobytes())}"
    if isinstance(value, set | frozenset):
        return digest(str(sorted(map(key_of, value))))
    if isinstance(value, ModuleType) and is_installed(value.__name__):
        return value.__name__
    if isinstance(value, type) and is_installed(value.__module__):
        return str(value)
    return None


def parts(value: Any) -> Any:
    """What makes a value behave as it does. A class may name that itself, in `key_parts`."""
    if type(value) in (list, tuple, dict):
        return value.items() if isinstance(value, dict) else value
    if isinstance(value, CodeType):
        return value.co_code, value.co_names, value.co_consts
    if isinstance(value, FunctionType):
        held = [cell.cell_contents for cell in value.__closure__ or ()]
        own = not is_installed(value.__globals__.get("__name__"))
        read = [
            value.__globals__.get(x) for x in sorted(names(value.__code__, "LOAD_GLOBAL")) if own
        ]
        return value.__code__, value.__defaults__, value.__kwdefaults__, vars(value), held, read
    if isinstance(value, type | ModuleType):
        held_here = {
            k: v for k, v in vars(value).items() if callable(v) or not k.endswith(("__", "_impl"))
        }
        held_here.pop("__annotate_func__", None)  # Python 3.14's lazy annotations
        return getattr(value, "__bases__", ()), held_here
    if isinstance(value, MethodType):
        return value.__func__, value.__self__
    if isinstance(value, property) or hasattr(type(value), "cache_info"):
        return [getattr(value, "fget", None) or value.__wrapped__]
    if isinstance(value, staticmethod | classmethod):
        return [value.__func__]
    if hasattr(type(value), "key_parts"):
        return value.key_parts()
    if dataclasses.is_dataclass(value) and is_installed(type(value).__module__):
        return [getattr(value, field.name) for field in dataclasses.fields(value) if field.compare]
    # What pickle would store: a name, or how to build it again.
    state = copyreg.dispatch_table.get(type(value), lambda x: x.__reduce_ex__(4))(value)
    return [state] if isinstance(state, str) else [*state[:3], *(list(x or ()) for x in state[3:5])]


def reads_outside(value: Any) -> bool:
    if not isinstance(value, FunctionType) or is_installed(value.__globals__.get("__name__")):
        return False
    used = names(value.__code__, "LOAD_GLOBAL", "LOAD_ATTR", "LOAD_METHOD", "IMPORT_FROM")
    imported = names(value.__code__, "IMPORT_NAME")
    return any(map(OUTSIDE.fullmatch, used)) or not all(map(is_installed, imported))


def names(code: CodeType, *steps: str) -> set[str]:
    """The names that some code uses in these steps, also in functions and comprehensions in it."""
    own = {op.argval for op in dis.get_instructions(code) if op.opname in steps}
    return own.union(*(names(x, *steps) for x in code.co_consts if isinstance(x, CodeType)))


def is_installed(module: str | None) -> bool:
    """A library is known by its name. A user's own script, notebook or module is looked into."""
    if module == "__main__" or module not in sys.modules:
        return False
    path = getattr(sys.modules[module], "__file__", None) or INSTALLED[0]
    return path.startswith(INSTALLED) or "-packages" in path
