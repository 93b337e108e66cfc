"""A search's scores on disk. A seeded searcher that is told them again ends up where it was."""

import json
from collections.abc import Callable
from pathlib import Path

from augkit._util.files import write_text
from augkit._util.keys import digest
from augkit.searching import Line, Score, Watch, finite_or_last


def replaying(score: Score, out: Path) -> Score:
    """`score`, saved as it goes. Only scores are saved, so a user's own searcher resumes too."""
    path = out / "state" / "scores.jsonl"
    saved = read_scores(path)

    def replay(candidates: list, number: int) -> list[float]:
        check = digest(repr((candidates[0], candidates[-1])))
        if number not in saved:
            scores = [finite_or_last(one) for one in score(candidates, number)]
            append(path, [{"round": number, "check": check, "scores": scores}])
            return scores
        if saved[number]["check"] != check:
            raise ValueError(
                "cannot resume: the controller proposed other candidates than it did before. "
                "Pass a new controller with the same seed, or choose another folder"
            )
        return saved[number]["scores"]

    return replay


def logging(watch: Watch | None, out: Path) -> Callable[[list[Line]], None]:
    """`watch`, after history.jsonl has been brought up to date."""
    written = 0

    def log(history: list[Line]) -> None:
        nonlocal written
        append(out / "history.jsonl", history[written:], "a" if written else "w")
        written = len(history)
        if watch:
            watch(history)

    return log


def append(path: Path, lines: list[Line], mode: str = "a") -> None:
    with path.open(mode, encoding="utf-8") as file:
        file.writelines(json.dumps(line) + "\n" for line in lines)


def read_scores(path: Path) -> dict[int, Line]:
    """The saved rounds, up to the first line that a kill or a full disk cut off."""
    rounds: list[Line] = []
    if path.exists():
        for line in path.read_bytes().splitlines():
            try:
                rounds.append(json.loads(line))
            except ValueError:
                break
        write_text(path, "".join(json.dumps(line) + "\n" for line in rounds))
    return {line["round"]: line for line in rounds}
