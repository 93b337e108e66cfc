"""How augkit compiles a loop with Numba."""

from collections.abc import Callable
from typing import Any

import numba


def jit(function: Callable[..., Any], **options: Any) -> Callable[..., Any]:
    """Compile on first call. Always serial: Numba's own threads kill forked DataLoader workers.

    Numba's cache watches only the function's own file, so keep loops that call each other together.
    """
    options.update(nogil=True, error_model="numpy")
    try:
        return numba.njit(function, cache=True, **options)
    except RuntimeError:  # no cache folder is writable, so each process compiles for itself
        return numba.njit(function, **options)


def jit_borrowing(function: Callable[..., Any], **options: Any) -> Callable[..., Any]:
    """`jit` for a loop that allocates nothing. Its slices are free: they count no references."""
    return jit(function, _nrt=False, **options)
