"""Curves, bars and intervals."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from augkit.searching import Line
from augkit.show.style import BLUE, COLOURS, GREY, Picture, figure, plain
from augkit.verdicts import mean_interval

LINE_STYLES = ("-", "--", "-.", ":")  # so that no curve is told by its colour alone


def curves(ax: Axes, series: Mapping[str, tuple], xlabel: str, ylabel: str) -> None:
    """Each series is (x, runs). Every run is a thin line, and their mean a thick one."""
    for i, (name, (x, runs)) in enumerate(series.items()):
        y, colour = np.atleast_2d(np.asarray(runs, float)), COLOURS[i % len(COLOURS)]
        ax.plot(x, y.T, color=colour, alpha=0.3, lw=0.8)
        ax.plot(x, y.mean(0), LINE_STYLES[i % 4], color=colour, lw=2, label=plain(name))
    ax.set(xlabel=xlabel, ylabel=ylabel)
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    if len(series) > 1:
        ax.legend(frameon=False)


def by_round(history: Sequence[Line], values: Sequence[float | None]) -> tuple[list, list]:
    """The rounds, counted from 1, and the mean in each of the values that are not None."""
    rounds: dict[int, list[float]] = {}
    for line, value in zip(history, values, strict=True):
        if value is not None:
            rounds.setdefault(line["round"] + 1, []).append(value)
    return list(rounds), [float(np.mean(found)) for found in rounds.values()]


def search_curves(histories: Mapping[str, Sequence[Line]]) -> Picture:
    """Every candidate's reward, and the entropy of each controller that logs one."""

    def series(key: str) -> dict[str, tuple]:
        return {name: by_round(h, [line.get(key) for line in h]) for name, h in histories.items()}

    entropy = {name: found for name, found in series("entropy").items() if found[0]}
    fig, _ = figure(2 if entropy else 1)
    for i, history in enumerate(histories.values()):
        rewards = np.array([line["reward"] for line in history], float)
        rounds = [line["round"] + 1 + 0.15 * i for line in history]
        fig.axes[0].scatter(rounds, rewards, s=10, alpha=0.4, color=COLOURS[i], lw=0)
    curves(fig.axes[0], series("reward"), "round", "reward (higher is better)")
    fig.axes[0].set_title("Each policy's reward, and the round's mean")
    if entropy:
        curves(fig.axes[1], entropy, "round", "entropy per choice (nats)")
        fig.axes[1].set_title(plain(f"How undecided the controller is ({', '.join(entropy)})"))
    return fig


def generation_curves(history: Sequence[Line]) -> Picture:
    fig, ax = figure()
    x = [line["generation"] for line in history]
    names = {"best so far": "best", "mean of the generation": "mean"}
    series = {name: (x, [line[key] for line in history]) for name, key in names.items()}
    curves(ax, series, "generation", "fitness (higher is fitter)")
    return fig


def pair_timeline(history: Sequence[Line], class_names: Sequence[str], most: int = 24) -> Picture:
    """When each class pair was part of the best individual; of many pairs, a sample."""
    held = [set(map(tuple, line["pairs"])) for line in history]
    lives = Counter(pair for pairs in held for pair in sorted(pairs))
    kept = [pair for pair, _ in lives.most_common() if pair in held[-1]]
    lost = [pair for pair, _ in lives.most_common() if pair not in held[-1]]
    kept = kept[:: math.ceil(len(kept) / (most * 2 // 3))]  # early and late arrivals alike
    pairs = kept + lost[: most - len(kept)]
    fig, ax = figure(height=1 + 0.19 * len(pairs))
    for y, pair in enumerate(pairs):
        spans = [(x - 0.5, 1) for x, present in enumerate(held) if pair in present]
        ax.broken_barh(spans, (y - 0.35, 0.7), color=BLUE if pair in held[-1] else GREY)
    ax.set(xlabel="generation", title="Pairs in the best individual (blue: kept to the end)")
    label_rows(ax, [f"{class_names[a]} + {class_names[b]}" for a, b in pairs])
    return fig


def bars(groups: Mapping[str, Mapping[str, float]], xlabel: str) -> Picture:
    """One panel of horizontal bars for each group, with the same rows in all."""
    rows = list(dict.fromkeys(row for values in groups.values() for row in values))
    fig, _ = figure(len(groups), 1 + 0.2 * len(rows), sharex=True, sharey=True)
    for ax, (name, values) in zip(fig.axes, groups.items(), strict=True):
        ax.barh(range(len(rows)), [values.get(row, 0) for row in rows], color=BLUE)
        ax.set(title=plain(name), xlabel=xlabel)
        label_rows(ax, rows)
    return fig


def dots(ax: Axes, runs: Mapping[str, Sequence[float]], xlabel: str, times: float = 100) -> None:
    """A ring for each seed, a dot for their mean, and a bar for its 95 % interval."""
    for y, values in enumerate(runs.values()):
        scaled = [times * value for value in values]
        mean, half = mean_interval(scaled)
        ax.plot(scaled, [y + 0.22] * len(scaled), "o", color=GREY, mfc="none", ms=4)
        ax.errorbar(mean, y, xerr=half, fmt="o", color=BLUE, capsize=3)
    ax.set_xlabel(xlabel)
    label_rows(ax, list(runs))


def intervals(runs: Mapping[str, Sequence[float]], xlabel: str, times: float = 100) -> Picture:
    fig, ax = figure(height=1.1 + 0.34 * len(runs))
    dots(ax, runs, xlabel, times)
    ax.set_title("Each seed (rings), their mean and its 95 % interval", fontsize=10)
    return fig


def label_rows(ax: Axes, rows: Sequence[str]) -> None:
    ax.set_yticks(range(len(rows)), list(map(plain, rows)))
    ax.set_ylim(len(rows) - 0.4, -0.6)
    ax.grid(False, axis="y")
