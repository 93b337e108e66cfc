"""Record every run behind one claim again, and judge it.

    python benchmarks/claims.py CLAIM

Each record holds its own command. They read datasets/, as benchmarks/reduce.py fills it.
"""

import re
import shlex
import subprocess
import sys

from augkit.course.claims import claims, record


def in_order(names: list[str]) -> list[str]:
    """A search comes before the runs that read its folder."""
    ordered: list[str] = []
    for name in names:
        reads = [x for x in re.findall(r"runs/([\w-]+)", record(name)["command"]) if x != name]
        ordered += [*in_order(reads), name]
    return list(dict.fromkeys(ordered))


def command_of(name: str) -> list[str]:
    program, *words = shlex.split(record(name)["command"])
    words = [word.replace("/policy.json", "/controller-policy.json") for word in words]
    if program == "augkit":  # record.py names the folder itself
        words = ["benchmarks/record.py", name, *words[: words.index("--out")]]
    return [sys.executable, *words]


if __name__ == "__main__":
    if len(sys.argv) != 2 or sys.argv[1] not in claims():
        sys.exit(f"{__doc__}\nThe claims are {', '.join(claims())}.")
    claim = claims()[sys.argv[1]]
    if claim.command:
        sys.exit(f"This claim needs a GPU: {claim.command}")
    for name in in_order(claim.records()):
        subprocess.run(command_of(name), check=True)
    print(f"{claim.title}: {claim.verdict}\n{claim.evidence()}")
