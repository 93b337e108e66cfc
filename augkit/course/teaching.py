"""Exercises that check themselves, and the package's real source inside a notebook."""

import inspect
import random
import textwrap
from collections.abc import Callable
from typing import Any

import torch
from IPython.display import Markdown

from augkit.course import checks, solutions

CORRECT, UNSOLVED, WRONG = "Correct.", "Not solved yet.", "Not right yet."


def marked(name: str, answer: Callable) -> tuple[str, str]:
    """How an answer to an exercise did, and a hint. It leaves torch's random state as it was."""
    try:
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(random.getrandbits(32))
            getattr(checks, name)(answer)
    except checks.NotYet as hint:
        return WRONG, str(hint)
    except Exception as error:
        if type(error) is NotImplementedError and not error.args:  # torch's own has a message
            return UNSOLVED, ""
        return WRONG, f"Trying it raised {type(error).__name__}: {error}"
    return CORRECT, ""


def exercise(answer: Callable) -> Callable:
    """Check a reader's function. Unless it is right, the solution takes its name."""
    if not hasattr(solutions, name := answer.__name__):
        raise ValueError(f"there is no exercise {name!r}; give the function its first name again")
    mark, hint = marked(name, answer)
    used = "your code" if mark == CORRECT else "the folded solution"
    print(f"{mark} {hint}".strip(), f"The cells below run on {used}.", sep="\n")
    return answer if mark == CORRECT else getattr(solutions, name)


def source(*things: Any) -> Markdown:
    """The code of these functions or classes, read from the package as it is now."""
    blocks = [
        f"`{thing.__module__}.{thing.__qualname__}`\n"
        f"```python\n{textwrap.dedent(inspect.getsource(thing))}```"
        for thing in things
    ]
    return Markdown("\n\n".join(blocks))
