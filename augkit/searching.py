"""Ask, score, tell, save: the one loop behind PPO, the genetic algorithm and random search."""

import json
import math
import zlib
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from tqdm.auto import tqdm

from augkit.files import write_text

Line = dict[str, Any]  # one line of history.jsonl


class Searcher(Protocol):
    """Anything that proposes candidates and learns from their scores. Higher is better."""

    def ask(self, count: int) -> list: ...

    def tell(self, candidates: list, scores: list[float]) -> dict[str, float] | None:
        """What this returns is logged."""


class Round(NamedTuple):
    number: int
    candidates: list
    scores: list[float]  # -inf where scoring gave no number
    log: dict[str, float]


def run_search(
    searcher: Searcher,
    score: Callable[[list, int], Sequence[float]],
    sizes: Sequence[int],
    record: Callable[[Round], list[Line]],
    out: Path | None = None,
    watch: Callable[[list[Line]], None] | None = None,
) -> list[Line]:
    """Run one round for each size, and return the lines that `record` made of them.

    `score` gets the candidates and the round's number. Only scores are saved. A seeded searcher
    that is told them again ends up where it was, so every searcher can resume, a user's own too.
    """
    saved = read_scores(out / "state" / "scores.jsonl") if out else []
    history: list[Line] = []
    for number, size in enumerate(tqdm(sizes, "search", unit="round", smoothing=0.1)):
        candidates = list(searcher.ask(size))
        if len(candidates) != size:
            raise ValueError(f"the controller, asked for {size} candidates, gave {len(candidates)}")
        check = zlib.crc32(repr((candidates[0], candidates[-1])).encode())
        if number < len(saved):
            scores = replayed(saved[number], check)
        else:
            scores = [finite_or_last(s) for s in score(candidates, number)]
            if out:
                append(out / "state" / "scores.jsonl", [{"check": check, "scores": scores}])
        log = searcher.tell(candidates, failures_last(scores)) or {}
        history += (lines := record(Round(number, candidates, scores, log)))
        if out and number == max(len(saved) - 1, 0):
            write_text(out / "history.jsonl", as_text(history))
        elif out and number >= len(saved):
            append(out / "history.jsonl", lines)
        if watch:
            watch(history)
    return history


def replayed(saved: Line, check: int) -> list[float]:
    if saved["check"] != check:
        raise ValueError(
            "cannot resume: the controller proposed other candidates than it did before. "
            "Pass a new controller with the same seed, or choose another folder"
        )
    return saved["scores"]


def finite_or_last(score: float) -> float:
    return float(score) if math.isfinite(score) else -math.inf


def failures_last(scores: list[float]) -> list[float]:
    """Put failed candidates just below the others: an infinity would wreck a gradient."""
    finite = [score for score in scores if score > -math.inf] or [0.0]
    floor = min(finite) - ((max(finite) - min(finite)) / len(finite) or 1e-3)
    return [max(score, floor) for score in scores]


def for_json(score: float) -> float | None:
    return score if math.isfinite(score) else None


def as_text(lines: list[Line]) -> str:
    return "".join(json.dumps(line) + "\n" for line in lines)


def append(path: Path, lines: list[Line]) -> None:
    with path.open("a", encoding="utf-8") as file:
        file.write(as_text(lines))


def read_scores(path: Path) -> list[Line]:
    """The saved rounds, up to the first line that a kill or a full disk cut off."""
    rounds: list[Line] = []
    if path.exists():
        for line in path.read_bytes().splitlines():
            try:
                rounds.append(json.loads(line))
            except ValueError:
                break
        write_text(path, as_text(rounds))
    return rounds
