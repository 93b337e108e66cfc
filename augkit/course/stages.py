"""Telling one experiment that a notebook defines from another, so that no result goes stale."""

import dis
from types import CodeType, FunctionType, ModuleType
from typing import Any

from augkit.preparing import PLACE_SETTINGS
from augkit.signatures import signature
from augkit.training import Trainer


def describe(value: Any, seen: frozenset[int] = frozenset()) -> Any:
    """Text that changes with a value, and for a notebook's function with each global it reads."""
    if isinstance(value, Trainer):
        settings = value.settings.model_dump(mode="json", exclude=PLACE_SETTINGS)
        return [value.data.fingerprint, settings, signature(value.factory)]
    if isinstance(value, dict):
        return [[repr(key), describe(item, seen)] for key, item in value.items()]
    if isinstance(value, list | tuple):
        return [describe(item, seen) for item in value]
    if isinstance(value, type) and value.__module__ == "__main__":
        return describe([f for f in vars(value).values() if isinstance(f, FunctionType)], seen)
    if isinstance(value, ModuleType):
        return value.__name__
    if not isinstance(value, FunctionType):
        return repr(value)
    if value.__module__ != "__main__" or id(value) in seen:
        return signature(value)
    read = sorted(names_in(value.__code__) & value.__globals__.keys())
    return [signature(value), [describe(value.__globals__[n], seen | {id(value)}) for n in read]]


def names_in(code: CodeType) -> set[str]:
    """The globals that some code reads, also from functions and comprehensions inside it."""
    own = {op.argval for op in dis.get_instructions(code) if op.opname == "LOAD_GLOBAL"}
    return own.union(*(names_in(c) for c in code.co_consts if isinstance(c, CodeType)))
