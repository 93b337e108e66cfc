"""Seeded, stratified choices of rows. Nothing here looks at a pixel.

A *unit* is a set of rows that must stay together: one group, or copies of one image.
"""

from collections.abc import Hashable, Iterable, Sequence

import numpy as np

SPLITS = ("train", "val", "test")
TRAIN, VAL, TEST = range(3)
HELD_OUT_SHARE = 0.2
HELD_OUT_LIMIT = 10_000
FEWEST = {TEST: 1, VAL: 2, TRAIN: 1}  # units of each class; validation is halved again


def numbered(keys: Iterable[Hashable]) -> np.ndarray:
    """Equal keys get equal numbers, in order of first appearance."""
    numbers: dict[Hashable, int] = {}
    return np.array([numbers.setdefault(key, len(numbers)) for key in keys], dtype=np.int64)


def grouped(rows: np.ndarray, keys: np.ndarray) -> list[np.ndarray]:
    """The rows of each key, in their order. One sort serves any number of classes."""
    order = np.argsort(keys[rows], kind="stable")
    return (
        np.split(rows[order], np.flatnonzero(np.diff(keys[rows][order])) + 1) if len(rows) else []
    )


def joined(count: int, pairs: Sequence | np.ndarray) -> np.ndarray:
    """A number for each of `count` things, equal for those that a chain of pairs links."""
    if not len(pairs):
        return np.arange(count)
    from scipy.sparse import coo_array, csgraph

    links = coo_array((np.ones(len(pairs)), tuple(np.transpose(pairs))), shape=(count, count))
    return csgraph.connected_components(links, directed=False)[1].astype(np.int64)


def find_units(copies: np.ndarray, groups: Sequence[str] = ()) -> np.ndarray:
    """Each row's unit. An image that appears in two groups joins them into one."""
    if not any(groups):
        return copies
    members = len(copies) + numbered(group or row for row, group in enumerate(groups))
    return joined(2 * len(copies), np.stack([copies, members], 1))[copies]


def subset(labels: np.ndarray, n: int, seed: int, halves: np.ndarray | None = None) -> np.ndarray:
    """At most `n` rows, with every class and in proportion. A larger `n` only adds rows."""
    if n >= len(labels):
        return np.arange(len(labels))
    if n < (classes := len(np.unique(labels))):
        raise ValueError(f"a cap of {n} images cannot keep all {classes} classes: raise it")
    shuffled = np.random.default_rng(seed).permutation(len(labels))
    turn = np.empty(len(labels))
    for rows in grouped(shuffled, labels):
        turns = np.arange(len(rows)) / len(rows)  # each class spreads evenly from 0 to 1
        if halves is not None:  # alternate between the halves, so that a cap empties neither
            half = halves[rows] ^ bool(labels[rows[0]] % 2)
            rows = rows[np.lexsort((half, np.where(half, half.cumsum(), (~half).cumsum())))]
            turns[1:2] = 1e-9  # even a rare class gets its second image early
        turn[rows] = turns
    return np.sort(shuffled[np.argsort(turn[shuffled], kind="stable")[:n]])


def carve(
    labels: np.ndarray, units: np.ndarray, share: float, seed: int, take: int = 1, leave: int = 1
) -> np.ndarray:
    """Mark `share` of each class, in whole units: at least `take`, and all but `leave` at most."""
    # A unit that holds several classes counts as its rarest, which has the most to lose.
    rare_first = np.argsort(np.bincount(labels)[labels], kind="stable")
    ids, first, sizes = np.unique(units[rare_first], return_index=True, return_counts=True)
    strata = labels[rare_first[first]]
    strata[np.bincount(strata)[strata] < take + leave] = -1  # too small to cut alone: pooled
    shuffled = np.random.default_rng(seed).permutation(len(ids))
    marked = np.zeros(len(ids), dtype=bool)
    for members in grouped(shuffled, strata):
        running = sizes[members].cumsum()
        fitting = np.count_nonzero(running <= share * running[-1] + 1e-6)
        marked[members[: max(0, min(max(fitting, take), len(members) - leave))]] = True
    return np.isin(units, ids[marked])


def complete(
    given: np.ndarray, labels: np.ndarray, units: np.ndarray, missing: Sequence[int], seed: int
) -> tuple[np.ndarray, list[int]]:
    """Each row's split, the missing ones cut from training; and the classes too small for it."""
    splits, small = given.copy(), []
    free = ~np.isin(units, units[given > TRAIN])  # kin of held-out rows are not held out again
    needed = FEWEST[TRAIN] + sum(FEWEST[split] for split in missing)
    for rows in grouped(np.flatnonzero(given == TRAIN), labels) if missing else ():
        if len(set(units[rows[free[rows]]].tolist())) < needed:
            small.append(labels[rows[0]])
    free &= ~np.isin(units, units[np.isin(labels, small)])
    wanted = min(HELD_OUT_SHARE * (free & (given == TRAIN)).sum(), HELD_OUT_LIMIT)
    for split in missing if wanted else ():
        rows = np.flatnonzero(free & (splits == TRAIN))
        needed -= FEWEST[split]
        marked = carve(labels[rows], units[rows], wanted / len(rows), seed, FEWEST[split], needed)
        splits[rows[marked]] = split
    return splits, small


def halve(labels: np.ndarray, units: np.ndarray, seed: int) -> np.ndarray:
    """Mark the half of validation that is kept for verdicts."""
    return carve(labels, units, 0.5, seed)


def folds(labels: np.ndarray, units: np.ndarray, count: int, seed: int) -> np.ndarray:
    """Each row's fold. Whole units are dealt out in turn, one class after another."""
    _, first, unit_of = np.unique(units, return_index=True, return_inverse=True)
    order = np.lexsort((np.random.default_rng(seed).random(len(first)), labels[first]))
    return (np.argsort(order) % count)[unit_of]
