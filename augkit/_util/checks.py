"""Checks of the settings that transforms and policies share. Each returns the plain value."""

import reprlib
from collections.abc import Sequence
from numbers import Integral, Real
from typing import Any

import numpy as np
from torch import Tensor

MAX_SIDE = 16_384  # beyond it, a warp's 16.16 fixed-point coordinates overflow


def whole(name: str, value: Any, low: int, high: int) -> int:
    if not _is_within(value, low, high) or value != int(value):
        raise ValueError(
            f"{name} must be a whole number from {low} to {high}, got {reprlib.repr(value)}"
        )
    return int(value)


def share(name: str, value: Any) -> float:
    if not _is_within(value, 0, 1):
        raise ValueError(f"{name} must be a number from 0 to 1, got {reprlib.repr(value)}")
    return abs(float(value))  # no -0.0


def flag(name: str, value: Any) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise ValueError(f"{name} must be true or false, got {reprlib.repr(value)}")
    return bool(value)


def _is_within(value: Any, low: int, high: int) -> bool:
    is_number = isinstance(value, (int, float, Integral, Real)) and not isinstance(value, bool)
    return is_number and low <= value <= high


def like(batch: Tensor, result: Any, op: str) -> Tensor:
    """What a user's op made of a batch."""
    wanted, is_tensor = (batch.dtype, tuple(batch.shape), batch.device), isinstance(result, Tensor)
    got = (result.dtype, tuple(result.shape), result.device) if is_tensor else type(result)
    if got != wanted:
        raise ValueError(f"op {op} must return a batch like its input, {wanted}, not {got}")
    return result


def size(size: Any) -> tuple[int, ...]:
    if not isinstance(size, list | tuple) or len(size) != 2:
        raise ValueError(f"size must be (height, width), got {reprlib.repr(size)}")
    return tuple(whole("each side in size", side, 1, MAX_SIDE) for side in size)


def items(name: str, items: Any, limit: int) -> Sequence[Any]:
    if not isinstance(items, list | tuple) or not 1 <= len(items) <= limit:
        raise ValueError(f"{name} must be a list of 1 to {limit:,}, got {reprlib.repr(items)}")
    return items


def keys(data: dict[str, Any], *keys: str) -> list[Any]:
    for key in keys:
        if key not in data:
            raise ValueError(f"the key {key!r} is missing")
    return [data[key] for key in keys]
