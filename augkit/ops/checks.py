"""Checks of the settings that transforms and policies share. Each returns the plain value."""

import reprlib
from numbers import Integral, Real
from typing import Any

import numpy as np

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
