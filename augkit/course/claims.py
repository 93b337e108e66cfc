"""The papers' claims, judged from the recorded runs. `data/results/claims.toml` lists them."""

import base64
import math
import tomllib
import zlib
from collections import defaultdict
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from augkit._util.files import bundled, read_json
from augkit._util.tables import Table
from augkit.course.solutions import verdict_of
from augkit.policy import PUBLISHED, Policy
from augkit.show.charts import bars, intervals
from augkit.show.style import ORANGE, Picture
from augkit.verdicts import difference, format_difference, format_interval

RECORDS = bundled("data") / "results"
HOUSE_NUMBER_OPS = ("Invert", "ShearX", "ShearY", "Rotate")


@cache
def listed() -> dict[str, Any]:
    return tomllib.loads((RECORDS / "claims.toml").read_text(encoding="utf-8"))


def record(name: str) -> dict[str, Any]:
    """A recorded run. It is empty if nobody has recorded it."""
    path = RECORDS / f"{name}.json"
    return read_json(path) if path.exists() else {}


def repeats(name: str) -> list[str]:
    """A record, and the same search with other seeds, if those are recorded."""
    paths = [*RECORDS.glob(f"{name}.json"), *sorted(RECORDS.glob(f"{name}-seed*.json"))]
    return [path.stem for path in paths]


def policies(name: str) -> list[Policy]:
    """A published policy, or what each seed of a recorded search found."""
    if name in PUBLISHED:
        return [Policy.published(name)]
    return [Policy.from_dict(record(one)["policy"]) for one in repeats(name)]


def op_shares(policy: Policy) -> dict[str, float]:
    """Of all the ops that fire, the share that each op takes."""
    steps = [step for sub_policy in policy.sub_policies for step in sub_policy]
    shares: dict[str, float] = defaultdict(float)
    total = sum(step.probability for step in steps)
    for step in steps:
        shares[step.op] += step.probability / total
    return shares


def by_seed(cell: str) -> list[float]:
    """One figure for each seed. A cell is "record:figure", or "record" for its test accuracy."""
    name, _, figure = cell.partition(":")
    if figure == "house-number ops":
        return [sum(op_shares(policy)[op] for op in HOUSE_NUMBER_OPS) for policy in policies(name)]
    return record(name).get(figure or "test_accuracy", [])


def gains(ours: str, theirs: str) -> list[float]:
    """Paired over the seeds that both have."""
    return [a - b for a, b in zip(by_seed(ours), by_seed(theirs), strict=False)]


def by_image(cell: str) -> np.ndarray:
    """For each test image, the share of the seeds that got it right."""
    name, _, figure = cell.partition(":")
    packed = base64.b64decode(record(name)["hits"][figure or "test_accuracy"])
    return np.frombuffer(zlib.decompress(packed), np.uint8) / len(by_seed(cell))


def lead(ours: str, theirs: str) -> dict[str, Any]:
    if ours.endswith("ops"):  # a share of a policy, which no image enters
        return difference(gains(ours, theirs))
    gain = by_image(ours) - by_image(theirs)
    return difference(gains(ours, theirs), gain.std(ddof=1) / math.sqrt(len(gain)), len(gain))


def cell_text(cell: str) -> str:
    if values := by_seed(cell):
        return f"{format_interval(values)} ({len(values)})"
    return "not run" if cell else ""


def figures(name: str) -> Table:
    header, *rows = listed()["tables"][name]
    return Table(header, [[label, *map(cell_text, cells)] for label, *cells in rows])


class Beat(NamedTuple):
    """The cell `ours` should be higher than the cell `theirs`, by more than `margin`."""

    label: str
    ours: str
    theirs: str
    margin: float = 0.0

    @property
    def gains(self) -> list[float]:
        return gains(self.ours, self.theirs)

    @property
    def interval(self) -> tuple[float, float]:
        """Of the gain beyond the margin, by the rule that verdicts use."""
        measured = self.gains and lead(self.ours, self.theirs)["interval"]
        low, high = measured or (-math.inf, math.inf)
        return low - self.margin, high - self.margin


@dataclass(frozen=True)
class Claim:
    name: str
    title: str
    paper: str  # what the paper reports; empty for an experiment of our own
    table: str
    beats: list[Beat]
    reason: str = ""  # the likeliest one, where it did not reproduce

    def intervals(self) -> list[tuple[float, float]]:
        return [beat.interval for beat in self.beats]

    @property
    def verdict(self) -> str:
        return verdict_of(self.intervals()) if all(x.gains for x in self.beats) else "not run"

    def evidence(self) -> Table:
        rows = [
            [x.label, format_difference(lead(x.ours, x.theirs)), verdict_of([x.interval])]
            for x in self.beats
            if x.gains
        ]
        return Table(["Should be above zero", "Points", "Verdict"], rows)

    def chart(self) -> Picture:
        run = {beat.label: beat.gains for beat in self.beats if beat.gains}
        fig = intervals(run, "gain (points)" if run else "not run")
        fig.axes[0].axvline(0, color="black", lw=1)
        return fig

    def cells(self) -> list[str]:
        return [cell for beat in self.beats for cell in (beat.ours, beat.theirs)]


def claims() -> dict[str, Claim]:
    return {
        name: Claim(name, **fields | {"beats": [Beat(*beat) for beat in fields["beats"]]})
        for name, fields in listed()["claims"].items()
    }


def op_usage() -> dict[str, dict[str, float]]:
    """The percentage of steps that each op takes, in the published and the found policies."""
    usage = {}
    for data, title in [("cifar10", "CIFAR-10"), ("svhn", "SVHN")]:
        for name, origin in [(data, "published"), (f"{data}-search", "found")]:
            shares = op_shares(Policy.join(policies(name)))
            ops = [*HOUSE_NUMBER_OPS, *sorted(shares.keys() - set(HOUSE_NUMBER_OPS))]
            usage[f"{title}, {origin}"] = {op: round(100 * shares[op], 2) for op in ops}
    return usage


def op_usage_chart(usage: dict[str, dict[str, float]]) -> Picture:
    fig = bars(usage, "ops that fire (%)")
    for ax in fig.axes:
        ax.axhspan(-0.5, len(HOUSE_NUMBER_OPS) - 0.5, color=ORANGE, alpha=0.2, lw=0, zorder=0)
    return fig
