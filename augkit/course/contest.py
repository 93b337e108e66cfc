"""Several methods, each trained with the same seeds and asked about the same images."""

from collections.abc import Mapping
from dataclasses import dataclass
from statistics import fmean
from typing import Any

from torch import Tensor

from augkit.evaluation import class_weights
from augkit.show.charts import dots
from augkit.show.style import Picture, figure
from augkit.verdicts import format_difference, format_interval, paired_difference


@dataclass(frozen=True)
class Contest:
    answers: Mapping[str, Tensor]  # for each method, a seeds,images table of the classes it named
    labels: Tensor
    conditions: str = ""

    @property
    def accuracy(self) -> dict[str, list[float]]:
        """Each method's balanced accuracy, for each seed."""
        weights = class_weights(self.labels)
        return {
            k: ((v == self.labels).double() @ weights).tolist() for k, v in self.answers.items()
        }

    def lead(self, ours: str, theirs: str) -> dict[str, Any]:
        right = [self.answers[name] == self.labels for name in (ours, theirs)]
        return paired_difference(*right, self.labels)  # type: ignore[call-arg]

    def differences(self, *pairs: tuple[str, str]) -> dict[str, str]:
        """For each pair (A, B), the question "A − B" and its answer in points."""
        return {f"{a} − {b}": answer_text(self.lead(a, b)) for a, b in pairs}


def answer_text(lead: Mapping[str, Any]) -> str:
    return f"{format_difference(lead)}: {lead['outcome']}"


def contest_chart(panels: Mapping[str, Mapping[str, list[float]]]) -> Picture:
    """One panel for each title. A bar is a method's mean, with its seeds and their interval."""
    rows = len(next(iter(panels.values())))
    fig, _ = figure(len(panels), 1.2 + 0.42 * rows, sharey=True)
    for ax, (title, accuracy) in zip(fig.axes, panels.items(), strict=True):
        ax.barh(range(rows), [100 * fmean(x) for x in accuracy.values()], 0.8, color="#dcebf5")
        dots(ax, accuracy, "balanced accuracy (%)")
        for y, values in enumerate(accuracy.values()):
            x = 1.5 if min(values) > 0.3 else 60  # clear of the dot and its bar
            ax.text(x, y, format_interval(values), va="center", fontsize=9)
        ax.set_xlim(0, 100)
        ax.set_title(title, fontsize=10)
    return fig
