"""Short hashes that tell one run's inputs from another's, a user's own code included."""

import hashlib
import json
from functools import partial
from types import CodeType, FunctionType, MethodType
from typing import Any

import numpy as np
from torch import Tensor, nn


def digest_of(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:10]


def name_of(own: Any) -> str:
    return getattr(own, "__qualname__", type(own).__name__)


def signature(own: Any) -> str | None:
    """A function's, class's or object's name, and a hash of its code and its fixed values."""
    return None if own is None else f"{name_of(own)}-{digest_of(repr(essence(own)))}"


def essence(value: Any, depth: int = 4) -> Any:
    """What makes `value` behave as it does, as far as that is the same in every process.

    Lists, dicts and sets that it merely holds are left out: they are often logs or caches.
    """

    def each(values: Any) -> list:
        return [essence(one, depth - 1) for one in values]

    if isinstance(value, str | bytes | int | float | None):
        return value
    if isinstance(value, tuple):
        return [essence(one, depth) for one in value]
    if isinstance(value, frozenset):
        return sorted(map(repr, value))
    if isinstance(value, CodeType):
        return value.co_code, value.co_names, essence(value.co_consts, depth)
    if not depth or isinstance(value, np.ndarray | Tensor | nn.Module):
        return None
    if isinstance(value, partial):
        return each([value.func, value.args, tuple(value.keywords.items())])
    if isinstance(value, MethodType):
        return each([value.__func__, value.__self__])
    if isinstance(value, FunctionType):
        held = [cell.cell_contents for cell in value.__closure__ or ()]
        defaults = value.__defaults__, tuple((value.__kwdefaults__ or {}).items())
        return each([value.__code__, defaults, *held])
    if isinstance(value, type):
        return each(one for one in vars(value).values() if isinstance(one, FunctionType))
    return each([type(value), *vars(value).values()]) if hasattr(value, "__dict__") else None
