"""The package's real source inside a notebook, and exercises that check themselves."""

import inspect
import reprlib
import textwrap
from typing import Any

import numpy as np
from IPython.display import Markdown


def source(*things: Any) -> Markdown:
    """The code of these functions or classes, read from the package as it is now."""
    blocks = [
        f"`{thing.__module__}.{thing.__qualname__}`\n"
        f"```python\n{textwrap.dedent(inspect.getsource(thing))}```"
        for thing in things
    ]
    return Markdown("\n\n".join(blocks))


def check(answer: Any, expected: Any) -> None:
    """Say whether an answer is right, and never stop Run All over a wrong one.

    `expected` is the right value, or a function that says whether an answer is right.
    """
    if answer is None or answer is ...:
        print("Not solved yet.")
        return
    try:
        right = expected(answer) if callable(expected) else same(answer, expected)
    except (TypeError, ValueError, AttributeError, LookupError, RuntimeError) as error:
        print(f"Not right yet. The check could not use your answer: {error}")
    else:
        print("Correct." if right else f"Not right yet. Your answer is {reprlib.repr(answer)}")


def same(answer: Any, expected: Any) -> bool:
    ours, theirs = np.asarray(answer), np.asarray(expected)
    if ours.shape != theirs.shape:
        return False
    if theirs.dtype.kind == "f":
        return np.allclose(ours, theirs, rtol=1e-4, atol=1e-6)
    return np.array_equal(ours, theirs)
