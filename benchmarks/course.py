"""The course's two records.

    python benchmarks/course.py twin SIGNS.npz  # its experiments on real photos
    python benchmarks/course.py seeds           # its answers for five seeds

Both carry on after a break.
"""

import json
import sys
from pathlib import Path

from record import write

import augkit
from augkit.course.parameters import ON_DRAWN_SEARCH, SMALL_NET

TWINS = ["01", "03", "05", "06", "07", "08"]
SEEDS = range(0, 50, 10)  # far enough apart that no two share a training


def results(out, only, **how):
    augkit.reproduce(out, only=only, **how)
    return {n: json.loads(Path(out, n, "result.json").read_bytes()) for n in only}


def twin(data):
    """The net and the search are as on drawn signs. Fashion-MNIST's part needs no twin."""
    return {
        number: {
            part: {k: v for k, v in result[part].items() if "fashion" not in k.lower()}
            for part in ("answers", "contests")
        }
        for number, result in results(
            "runs/twin", TWINS, data=data, **SMALL_NET, **ON_DRAWN_SEARCH
        ).items()
    }


def seeds():
    found = {}
    for seed in SEEDS:
        for number, result in results(f"runs/seed{seed}", [*TWINS, "04", "09"], seed=seed).items():
            for question, answer in result["answers"].items():
                found.setdefault(number, {}).setdefault(question, []).append(answer)
    return dict(sorted(found.items()))


if __name__ == "__main__":
    _, part, *data = sys.argv
    notebooks = {"twin": twin, "seeds": seeds}[part](*data)
    write(
        f"course-{part}",
        ["python", "benchmarks/course.py", part, *data],
        "cpu",
        {"notebooks": notebooks},
    )
